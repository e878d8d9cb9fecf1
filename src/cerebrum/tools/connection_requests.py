"""Builds a request to a connection and sends it. Nothing in a request can change its host."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

from cerebrum.errors import ErrorCode, InputError
from cerebrum.tools.connections import Connection
from cerebrum.tools.http_requests import HttpReply, NoResponse, exchange
from cerebrum.util.urls import READ_METHODS, RESERVED_HEADERS
from cerebrum.util.values import as_text, preview

REDIRECTS = (301, 302, 303, 307, 308)

_MAX_REDIRECTS = 5
_URL_CHARS = "%/:@!$&'()*+,;=?"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


async def send(
    connection: Connection,
    method: str,
    path: str = "",
    *,
    timeout_s: float,
    query: Mapping[str, Any] | None = None,
    headers: Mapping[str, Any] | None = None,
    body: Any = None,
    follow_redirects: bool = True,
) -> HttpReply:
    """Send one request, with no retry, and return the reply whatever its status.

    `body` is sent as it is if it is bytes, and otherwise encoded as its Content-Type says, which
    is JSON by default. Only a read follows redirects, and only under the connection's URL.
    Raises InputError if the request is invalid, and NoResponse if no reply came.
    """
    connection.check_method(method)
    url = url_for(connection, path, query or {})
    fields = _headers(connection, headers or {})
    content = None if body is None else _encode(body, fields)
    raw = [(name, value.encode()) for name, value in fields.values()]
    deadline = time.monotonic() + timeout_s
    reply = await exchange(method, url, timeout_s, headers=raw, content=content)
    for _ in range(_MAX_REDIRECTS if follow_redirects and method in READ_METHODS else 0):
        if (target := _redirect_target(connection, url, reply)) is None:
            break
        url, left_s = target, round(max(deadline - time.monotonic(), 0.01), 2)
        reply = await exchange(method, url, left_s, headers=raw)
    return reply


def url_for(connection: Connection, path: str, query: Mapping[str, Any]) -> str:
    """Return the connection's URL with the path, which may end in a query, and the parameters."""
    try:
        base = urlsplit(connection.url)
    except ValueError:
        raise NoResponse("its address is not an http(s) URL", sent=False) from None
    route, _, written = quote(path, safe=_URL_CHARS).partition("?")
    if any(unquote(segment) in (".", "..") for segment in route.split("/")):
        raise _invalid(f"The path {preview(path)} has a `.` or `..`, which no path may have.")
    full = f"{base.path.rstrip('/')}/{route.lstrip('/')}" if route else base.path
    own = dict(parse_qsl(base.query, keep_blank_values=True))
    added = [*written.split("&"), *urlencode(list(_pairs(query)), quote_via=quote).split("&")]
    kept = [pair for pair in added if unquote(pair.partition("=")[0]) not in own]
    return base._replace(path=full, query="&".join(filter(None, [base.query, *kept]))).geturl()


def climbs_path(text: str) -> bool:
    """Whether a server that decodes a path more than once could find a `..` segment in the text."""
    decoded = unquote(unquote(unquote(text)))
    return any(part.strip() == ".." for part in re.split(r"[/\\;\x00]", decoded))


def _pairs(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield query or form fields. A list repeats its name, and null is left out."""
    for name, value in fields.items():
        values = value if isinstance(value, list) else [value]
        yield from ((name, as_text(each)) for each in values if each is not None)


def _headers(connection: Connection, given: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Return each header's name and value, by its name in lower case. The connection's win."""
    allowed = {k: v for k, v in given.items() if k.lower() not in RESERVED_HEADERS}
    fields = {}
    for name, value in (*allowed.items(), *connection.headers.items()):
        if not _HEADER_NAME.fullmatch(name):
            raise _invalid(f"{preview(name)} is not a header's name.")
        if _CONTROL.search(text := as_text(value).strip()):
            raise _invalid(f"The header {name} cannot hold a line break or a control character.")
        if value is not None:
            fields[name.lower()] = (name, text)
    return fields


def _encode(body: Any, headers: dict[str, tuple[str, str]]) -> bytes:
    _, content_type = headers.setdefault("content-type", ("Content-Type", "application/json"))
    media_type = content_type.partition(";")[0].strip().lower()
    if isinstance(body, bytes):
        return body
    if media_type.endswith(("/json", "+json")):
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    if media_type == "application/x-www-form-urlencoded":
        if not isinstance(body, dict):
            raise _invalid("The body of a form must be a map of its fields.")
        return urlencode(list(_pairs(body))).encode()
    if isinstance(body, dict | list) and not media_type.startswith("text/plain"):
        raise _invalid(f"A body of type {media_type} must be text.")
    charset = re.search(r'charset="?([\w-]+)', content_type, re.IGNORECASE)
    try:
        return as_text(body).encode(charset[1] if charset else "utf-8")
    except (LookupError, UnicodeError):
        raise _invalid(f"The body cannot be written as {content_type}.") from None


def _redirect_target(connection: Connection, url: str, reply: HttpReply) -> str | None:
    """Return where a redirect leads, if that is under the connection's URL."""
    if reply.status not in REDIRECTS or "location" not in reply.headers:
        return None
    try:
        base, target = urlsplit(connection.url), urlsplit(urljoin(url, reply.headers["location"]))
        prefix = base.path.rstrip("/")
        origins = {(each.scheme, each.hostname, each.port) for each in (base, target)}
        if len(origins) > 1 or not f"{target.path}/".startswith(f"{prefix}/"):
            return None
        return url_for(connection, f"{target.path.removeprefix(prefix)}?{target.query}", {})
    except (ValueError, InputError):
        return None


def _invalid(message: str) -> InputError:
    return InputError(ErrorCode.INVALID_ARGUMENTS, message)
