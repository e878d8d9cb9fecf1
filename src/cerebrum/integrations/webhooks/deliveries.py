"""Reading a delivery to a hook: its payload, its headers, and the hook's templates over them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.conditions import evaluator
from cerebrum.spec.json_schema.validator import coerce_inputs
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.problems import quoted
from cerebrum.spec.scenario import JsonSchema
from cerebrum.spec.templates import renderer
from cerebrum.store.webhooks.hooks import Hook
from cerebrum.util.text import clip, decode
from cerebrum.util.values import as_text, clean

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_ID_HEADERS = ("webhook-id", "x-github-delivery", "idempotency-key")
_CREDENTIAL_HEADER = re.compile("authorization|cookie|signature|token|secret|password|api-?key")
_DEFAULT_PROMPT = "{{ body }}"
_FORM = "application/x-www-form-urlencoded"


def check_hook(hook: Hook) -> None:
    """Raise if the hook's name, one of its templates or its condition cannot work."""
    if not _NAME.fullmatch(hook.name):
        message = "A hook's name has up to 100 letters, digits, '_', '.' and '-'."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    templates = {"--prompt": hook.prompt, "--session": hook.session, "--key": hook.key}
    templates |= {f"--label {name}": template for name, template in hook.labels.items()}
    if project := hook.project:
        templates |= {"--repo": project.repo, "--ref": project.ref}
    for option, source in (*templates.items(), ("--when", hook.when)):
        paths_read = evaluator.paths_read if option == "--when" else renderer.paths_read
        try:
            _check_paths(() if source is None else paths_read(source))
        except InputError as error:
            raise InputError(error.code, f"{option}: {error.message}") from None
    if hook.key is not None and not renderer.paths_read(hook.key):
        message = "--key reads neither `body` nor `headers`, so every delivery would be a repeat."
        raise InputError(ErrorCode.TEMPLATE_ERROR, message)


def _check_paths(paths: Iterable[KeyPath]) -> None:
    for root, *rest in paths:
        if root not in ("body", "headers"):
            message = f"nothing here is named {quoted(str(root))}. Read `body` or `headers`."
            raise InputError(ErrorCode.TEMPLATE_ERROR, message)
        if root == "headers" and rest and _CREDENTIAL_HEADER.search(_header_name(rest[0])):
            message = f"the header {quoted(str(rest[0]))} is a credential, which a job never gets."
            raise InputError(ErrorCode.TEMPLATE_ERROR, message)


class HookDelivery:
    """An authenticated request to a hook."""

    def __init__(self, hook: Hook, secret: str, headers: Mapping[str, str], content: bytes) -> None:
        self._hook = hook
        self._headers = _PublicHeaders(headers, secret)
        self._body, self._is_form = _parse(content, headers.get("content-type", ""))
        self._names = {"body": self._body, "headers": self._headers}
        self.warnings: list[str] = []

    def reason_to_ignore(self) -> str | None:
        if self._headers.get("x-github-event") == "ping":
            return "It is GitHub's ping."
        if self._hook.when and not evaluator.evaluate(self._hook.when, self._names, strict=True):
            return "The hook's condition is false."
        return None

    def idempotency_key(self) -> str | None:
        """Return what a repeat of this delivery has in common with it, if anything."""
        ids = [("key", self._identifier("--key", self._hook.key))]
        ids += [(name, self._headers.get(name)) for name in _ID_HEADERS]
        for source, value in ids:
            if value:
                # A hook that is made again, to change its secret, still knows earlier deliveries.
                named = json.dumps([self._hook.scenario, source, value])
                return f"hook:{self._hook.name}:{hashlib.sha256(named.encode()).hexdigest()}"
        return None

    def job_fields(self, schema: JsonSchema | None) -> dict[str, Any]:
        """Return the job's input, given the scenario's schema of `inputs`."""
        hook = self._hook
        labels = {k: self._identifier(f"--label {k}", source) for k, source in hook.labels.items()}
        return {
            "scenario": hook.scenario,
            "tenant": hook.tenant,
            "compute": hook.compute,
            "budget": hook.budget,
            "prompt": self._prompt(),
            "project": self._project(),
            "inputs": self._inputs(schema),
            "session": self._identifier("--session", hook.session),
            "labels": {name: value for name, value in labels.items() if value},
        }

    def _prompt(self) -> str:
        source = _DEFAULT_PROMPT if self._hook.prompt is None else self._hook.prompt
        try:
            prompt = renderer.render(source, self._names)
        except InputError as error:
            message = f"The payload does not fit the hook's prompt. {error.message}"
            raise InputError(error.code, message) from None
        if len(prompt.encode()) > limits.MAX_PROMPT_BYTES:
            message = f"The prompt is over the limit of {limits.MAX_PROMPT_BYTES:,} bytes."
            raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
        return prompt

    def _project(self) -> dict[str, Any] | None:
        """Refuse a payload that lacks the repo or the ref, or its job would work on another."""
        if self._hook.project is None:
            return None
        fields = self._hook.project.model_dump(exclude_none=True)
        for name in fields.keys() & {"repo", "ref"}:
            try:
                fields[name] = renderer.render(fields[name], self._names_with_values).strip()
            except InputError as error:
                message = f"The payload does not fit the hook's --{name}. {error.message}"
                raise InputError(error.code, message) from None
        return fields

    def _inputs(self, schema: JsonSchema | None) -> dict[str, Any]:
        if isinstance(self._body, list):
            return {"items": self._body}
        if not self._is_form:
            return self._body
        texts = {name: value for name, value in self._body.items() if isinstance(value, str)}
        return self._body | coerce_inputs(schema, texts)

    def _identifier(self, option: str, source: str | None) -> str | None:
        """Render a key, a session or a label. Return None, with a warning, if it has no value."""
        if source is None:
            return None
        try:
            value = renderer.render_value(source, self._names_with_values)
            if value not in (None, [], {}) and (text := as_text(value).strip()):
                return text
            reason = "It is empty."
        except InputError as error:
            reason = error.message
        self.warnings.append(f"The hook's {option} is left out. {reason}")
        return None

    @cached_property
    def _names_with_values(self) -> dict[str, Any]:
        """Null and blank count as missing, or unrelated deliveries would share "ticket-null"."""
        return self._names | {"body": _without_blanks(self._body)}


class _PublicHeaders(Mapping[str, str]):
    """A request's headers without its credentials. A name is in any case, with `_` or `-`."""

    def __init__(self, headers: Mapping[str, str], secret: str) -> None:
        self._values = {
            _header_name(name): value
            for name, value in headers.items()
            if value and secret not in value and not _CREDENTIAL_HEADER.search(_header_name(name))
        }

    def __getitem__(self, name: str) -> str:
        return self._values[_header_name(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _header_name(name: object) -> str:
    return str(name).lower().replace("_", "-")


def _parse(content: bytes, content_type: str) -> tuple[dict[str, Any] | list[Any], bool]:
    """Return the payload, and whether it is a form's fields, which are all text."""
    # `curl -d` labels JSON as a form too.
    if not content_type.lower().startswith(_FORM) or content.lstrip().startswith((b"{", b"[")):
        return _parse_json(content.strip() or b"{}"), False
    fields = parse_qs(decode(content), keep_blank_values=True)
    if list(fields) == ["payload"]:  # GitHub's form holds its JSON in this field.
        with suppress(InputError):
            return _parse_json(fields["payload"][0]), False
    return clean({name: each if each[1:] else each[0] for name, each in fields.items()}), True


def _parse_json(content: bytes | str) -> dict[str, Any] | list[Any]:
    try:
        data = clean(json.loads(content))
    except (ValueError, RecursionError) as error:
        message = f"The body is neither JSON nor a form: {clip(str(error), 200)}."
        raise InputError(ErrorCode.INVALID_JSON, message) from None
    if not isinstance(data, dict | list):
        raise InputError(ErrorCode.INVALID_INPUT, "The body must be a JSON object or a list.")
    return data


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_blanks, value))
    if not isinstance(value, dict):
        return value
    return {
        name: _without_blanks(member)
        for name, member in value.items()
        if member is not None and not (isinstance(member, str) and not member.strip())
    }
