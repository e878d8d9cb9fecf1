"""Downloads a local model's files from Hugging Face. Every function here blocks."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MB = 1_000_000


@dataclass(frozen=True)
class ModelFile:
    name: str
    path: Path
    digest: str


def fetch(repository: str, name: str, report: Callable[[str], None]) -> ModelFile:
    """Download one file into the hub's cache, unless it is there already."""
    # Imported late: it is slow, and reads its HF_* settings at import.
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    label = f"Downloading {name} from {repository}"

    class DownloadProgress(tqdm):
        def __init__(self, **options: Any) -> None:
            options |= {"file": io.StringIO(), "disable": False}
            super().__init__(**options)  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            if self.total and self.total >= _MB:
                report(f"{label}: {self.n / _MB:,.0f} of {self.total / _MB:,.0f} MB")

    report(label)
    path = Path(hf_hub_download(repository, name, tqdm_class=DownloadProgress))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return ModelFile(Path(name).name, path, f"sha256:{digest}")
