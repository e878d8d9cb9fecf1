"""The file that tells whether a resting knowledge role has anything to index."""

from contextlib import suppress

from cerebrum import settings


class SyncedRevision:
    """The revision of the stored knowledge that the embedded Qdrant is known to match."""

    def __init__(self, env: settings.Environment) -> None:
        # Inside Qdrant's folder, so that it is backed up and deleted with it.
        self._file = settings.home_dir(env) / "qdrant" / "synced-revision"

    def read(self) -> int:
        try:
            return int(self._file.read_bytes())
        except (OSError, ValueError):
            return 0

    def write(self, revision: int) -> None:
        if revision != self.read():
            with suppress(OSError):  # The role then keeps running, and tries again.
                self._file.write_text(str(revision))
