"""The environment variables that the registry names in place of secrets."""

import re
from contextlib import suppress

from cerebrum import settings
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.spec import files
from cerebrum.util import secrets
from cerebrum.util.env_references import REFERENCE

VARIABLE = REFERENCE.pattern
_NAMED = re.compile(rf"""{VARIABLE}|\bapi_key_env["']?\s*:\s*["']?([A-Za-z_][A-Za-z0-9_]*)""")


def registry_variables(env: settings.Environment) -> set[str]:
    """Return their names. It scans the text, so that commands need not parse the registry."""
    with suppress(InputError):
        text = files.read_text(
            settings.config_dir(env) / "capabilities.yaml", ErrorCode.INVALID_CONFIG
        )
        lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
        return {braced or keyed for line in lines for braced, keyed in _NAMED.findall(line)}
    return set()


def read_variable(name: str, env: settings.Environment) -> str:
    if not (value := env.get(name, "").strip()):
        raise CerebrumError(ErrorCode.INVALID_CONFIG, f"capabilities.yaml needs {name}: export it.")
    secrets.register(value)
    return value


def expand_variables(text: str, env: settings.Environment) -> str:
    return re.sub(VARIABLE, lambda match: read_variable(match[1], env), text)
