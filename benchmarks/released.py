"""Version 0.1.0, installed beside today's code so that the two can take turns."""

import hashlib
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

VERSION = "0.1.0"
COMMIT = "9b5f189b612b94cbb1d93eab5856df319ad50911"
_ROOT = Path(__file__).parents[1]
_FOLDER = _ROOT / "build" / f"cerebrum-{VERSION}"


def python() -> Path:
    """Return the release's interpreter, for `-P -m cerebrum`. It is installed on first use.

    Its libraries are held to the versions installed here, so that only Cerebrum differs.
    """
    interpreter = _FOLDER / "bin" / "python"
    versions = {f"{each.name}=={each.version}" for each in metadata.distributions()}
    pins = "\n".join(sorted(pin for pin in versions if not pin.startswith("cerebrum")))
    installed = _FOLDER / hashlib.sha256(f"{COMMIT}{_FOLDER}{pins}".encode()).hexdigest()
    if not installed.exists():
        with TemporaryDirectory() as folder:
            source, constraints = Path(folder, "cerebrum.tar.gz"), Path(folder, "constraints.txt")
            _archive(source)
            constraints.write_text(pins)
            print(f"Installing Cerebrum {VERSION} into {_FOLDER}", file=sys.stderr)
            venv.create(_FOLDER, clear=True, symlinks=True, with_pip=True)
            pip = [interpreter, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, "--prefer-binary", "-c", constraints, source], check=True)
        installed.touch()
    return interpreter


def _archive(file: Path) -> None:
    command = ["git", "-C", _ROOT, "archive", "--prefix=cerebrum/", f"--output={file}", COMMIT]
    try:
        subprocess.run(command, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(
            f"This part compares with Cerebrum {VERSION}, but git cannot read its commit, "
            f"{COMMIT}, in {_ROOT}. Use a full clone, or run `git fetch --unshallow`."
        )


if __name__ == "__main__":
    print(python())
