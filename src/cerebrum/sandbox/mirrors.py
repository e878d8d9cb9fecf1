"""The worker's mirror, proxy and CA settings, without their credentials."""

import configparser
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_PIP = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert", "proxy")
_NPM = ("registry", "cafile", "proxy", "https-proxy", "noproxy", "strict-ssl")
_FORWARDED = re.compile(
    r"(https?|all|no)_proxy|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|node_extra_ca_certs"
    r"|git_ssl_cainfo|pip_(default_)?timeout|uv_(default_index|index_url|native_tls)"
    r"|corepack_npm_registry|yarn_(registry|npm_registry_server)|goproxy|npm_config_@.+:registry"
    f"|pip_({'|'.join(_PIP)})|npm_config_({'|'.join(_NPM)})".replace("-", "_"),
    re.IGNORECASE,
)
# Up to the last @, because people leave @ and / unescaped in passwords. `/@` begins a scope.
_CREDENTIALS = re.compile(r"^(\w[\w+]*://)?+[^/].*(?<!/)@")


def variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the settings as variables. Their files are not shared, as they also hold tokens."""
    values = dict(_pip_settings(env)) | dict(_npm_settings(env))
    for name, value in env.items():
        if _FORWARDED.fullmatch(name):
            values[name.lower() if name.startswith("NPM_") else name] = value
    # The links in an index on disk lead to folders that the sandbox does not have.
    extra = values.pop("PIP_EXTRA_INDEX_URL", "").split()
    values["PIP_EXTRA_INDEX_URL"] = " ".join(url for url in extra if url.startswith("http"))
    return {
        name: " ".join(map(_sanitize, value.split())) for name, value in values.items() if value
    }


def files(values: Mapping[str, str]) -> list[Path]:
    """Return the certificates and package folders that the settings name."""
    words = [word for value in values.values() for word in (value, *value.split())]
    return [Path(path) for word in words if (path := word.removeprefix("file://"))[:1] == "/"]


def _sanitize(word: str) -> str:
    if word.startswith(("/", "file:")):
        return word
    return _CREDENTIALS.sub(r"\1", word).partition("?")[0]


def _pip_settings(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    home = Path.home()
    user = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip")
    mac = home / "Library/Application Support/pip"
    folders = ("/etc/xdg/pip", "/etc", home / ".pip", mac, user, sys.prefix)
    parser = configparser.RawConfigParser(strict=False)
    for file in (*(f"{folder}/pip.conf" for folder in folders), env.get("PIP_CONFIG_FILE", "")):
        with suppress(configparser.Error, UnicodeError):
            parser.read(file, encoding="utf-8-sig")
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if key.replace("_", "-") in _PIP:
                yield f"PIP_{key.upper().replace('-', '_')}", value


def _npm_settings(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    user = env.get("NPM_CONFIG_USERCONFIG") or env.get("npm_config_userconfig")
    shared = ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc")
    for file in (*shared, user or Path.home() / ".npmrc"):
        with suppress(OSError):
            for line in Path(file).read_text("utf-8-sig", "replace").splitlines():
                key, _, value = (part.strip() for part in line.partition("="))
                if key in _NPM or re.fullmatch("@.+:registry", key):
                    name = key.replace("-", "_") if key in _NPM else key
                    yield f"npm_config_{name}", value.strip("\"'")
