"""Which environment variables the configuration names, judged from its text without parsing it."""

import os
import re
from collections.abc import Iterable

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec import files

_FILES = ("model_catalog.yaml", "tools.yaml", "capabilities.yaml")


def may_name_any(names: Iterable[str], env: settings.Environment) -> bool:
    """Return False only if the configuration takes no secret from any of these variables."""
    paths = {settings.config_dir(env) / name for name in _FILES}
    paths.add(settings.bundled_dir("config") / _FILES[0])  # It has the default embedders.
    try:
        texts = [files.read_text(p, ErrorCode.INVALID_CONFIG) for p in paths if os.path.lexists(p)]
    except InputError:
        return True
    lines = (line for text in texts for line in text.splitlines())
    uncommented = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    words = set(re.findall(r"\w+", uncommented))
    # A forge's token is named after its kind, unless the file names another.
    return not (words | {f"{word.upper()}_TOKEN" for word in words}).isdisjoint(names)
