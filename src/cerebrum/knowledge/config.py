"""The configured embedder and Qdrant location. Nothing here opens a connection."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from cerebrum import limits, settings
from cerebrum.catalog.entries import Embedder
from cerebrum.errors import ErrorCode, InputError
from cerebrum.llm.config import Config, load_config
from cerebrum.llm.endpoints import read_env
from cerebrum.settings import Environment
from cerebrum.spec.problems import quoted
from cerebrum.util import secrets
from cerebrum.util.urls import is_loopback, mask

_QDRANT_PORT = 6333


@dataclass(frozen=True)
class QdrantLocation:
    """A Qdrant server or, if `url` is None, the folder of the embedded Qdrant."""

    url: str | None
    folder: Path
    key: str | None = field(repr=False)

    @property
    def is_local(self) -> bool:
        return not self.url or is_loopback(self.url)

    def __str__(self) -> str:
        return f"Qdrant at {mask(self.url)}" if self.url else f"the Qdrant in {self.folder}"


@dataclass(frozen=True)
class KnowledgeSetup:
    embedder: Embedder
    width: int
    qdrant: QdrantLocation
    env: Environment = field(repr=False)

    @classmethod
    def read(cls, env: Environment, config: Config | None = None) -> Self:
        embeddings = (config or load_config(settings.config_dir(env))).embeddings
        name = read_env(env, "EMBEDDING_PROVIDER") or embeddings.default
        if name not in embeddings.providers:
            raise InputError(
                ErrorCode.INVALID_CONFIG,
                f"EMBEDDING_PROVIDER cannot be {quoted(name)}. "
                f"Use one of: {', '.join(embeddings.providers)}.",
            )
        embedder = embeddings.providers[name]
        return cls(embedder, _read_width(env) or embedder.dimensions, _read_location(env), env)

    @property
    def stamp(self) -> str:
        """The embedder's identity. Only vectors with the same stamp are comparable."""
        return f"{self.embedder.api}:{self.embedder.model} ({self.width} wide)"

    def check_hash_is_local(self) -> None:
        if self.embedder.api == "hash" and not self.qdrant.is_local:
            raise InputError(
                ErrorCode.INVALID_CONFIG,
                f"The hash embedder is for tests, and refuses {self.qdrant}, which is not local. "
                "Choose another EMBEDDING_PROVIDER, or unset QDRANT_URL.",
            )


class SetupLoader:
    """Loads the current setup on each call. After an invalid edit, the last good catalog stays."""

    def __init__(self) -> None:
        self._config = load_config(settings.config_dir(settings.environment()))
        self()

    def __call__(self) -> KnowledgeSetup:
        env = settings.environment()
        with suppress(InputError):  # The jobs role reports a bad edit.
            self._config = load_config(settings.config_dir(env))
        return KnowledgeSetup.read(env, self._config)


def _read_location(env: Environment) -> QdrantLocation:
    key = read_env(env, "QDRANT_API_KEY")
    secrets.register(key)
    return QdrantLocation(_read_url(env), settings.home_dir(env) / "qdrant", key or None)


def _read_width(env: Environment) -> int | None:
    if not (given := read_env(env, "EMBED_DIMENSIONS")):
        return None
    if given.isdecimal() and len(given) < 10 and 0 < int(given) <= limits.MAX_DIMENSIONS:
        return int(given)
    raise InputError(
        ErrorCode.INVALID_CONFIG,
        f"EMBED_DIMENSIONS cannot be {quoted(given)}. "
        f"Give a whole number from 1 to {limits.MAX_DIMENSIONS}, or unset it.",
    )


def _read_url(env: Environment) -> str | None:
    if not (given := read_env(env, "QDRANT_URL")):
        return None
    url = (given if "://" in given else f"http://{given}").rstrip("/")
    try:
        parts = urlsplit(url)
        # With a login or a backslash, two parsers may disagree on which part is the host.
        plain = not {"@", "\\", " "} & set(parts.netloc)
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            port = "" if parts.port else f":{_QDRANT_PORT}"
            return parts._replace(netloc=parts.netloc + port).geturl()
    except ValueError:
        pass
    raise InputError(
        ErrorCode.INVALID_CONFIG,
        "QDRANT_URL cannot be read. Write it as http://host:6333, with any key in QDRANT_API_KEY.",
    )
