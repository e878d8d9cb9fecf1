"""List the operations of an OpenAPI 3 or Swagger 2 document."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args
from urllib.parse import parse_qsl, urlsplit

import yaml

from cerebrum.brain.packs.operations import Listing, PackOperation, Unsupported, assign_names
from cerebrum.brain.packs.phrases import first_sentence, plain_text
from cerebrum.brain.packs.schemas import SchemaReader, mapping, sequence, writable
from cerebrum.brain.targets.openapi import FORM, KIND, SLOT
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.scenario import JsonSchema
from cerebrum.spec.yaml.composer import MASK_LINE_ENDS, Composer, FatalYamlError
from cerebrum.tools.connections import Connection
from cerebrum.util.text import decode
from cerebrum.util.urls import READ_METHODS, RESERVED_HEADERS, HttpMethod

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_MAX_YAML_NODES = 3_000_000
_PLACES = ("path", "query", "header", "cookie", "formData", "body")
_OWN_HEADERS = (*RESERVED_HEADERS, "accept", "authorization", "content-type", "idempotency-key")
_METHOD_OVERRIDE = re.compile(r"x-(http-)?method(-override)?|_method")
_DELIMITERS = {
    **dict.fromkeys(("spaceDelimited", "ssv"), " "),
    **dict.fromkeys(("pipeDelimited", "pipes"), "|"),
    "tsv": "\t",
}
_JSON = "application/json"
_UPLOAD = "it uploads a file, or takes a multipart body"


def parse_document(content: bytes) -> dict[str, Any]:
    text = decode(content)
    try:
        try:
            document = json.loads(text, parse_constant=str)
        except ValueError:
            parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
            events = yaml.parse(text.translate(MASK_LINE_ENDS), parser)
            document = Composer("", events, _MAX_YAML_NODES).compose().value
    except (yaml.YAMLError, FatalYamlError, RecursionError) as error:
        reason = error.problem.message if isinstance(error, FatalYamlError) else str(error)
        raise _invalid(f"cannot be read as JSON or YAML: {plain_text(reason, 300)}") from None
    document = mapping(document)
    if not str(document.get("openapi") or document.get("swagger")).startswith(("2", "3")):
        raise _invalid("is not OpenAPI 3 or Swagger 2: it has no such `openapi` or `swagger` key")
    if not mapping(document.get("paths")):
        raise _invalid("has no `paths`")
    return document


def list_operations(document: dict[str, Any], connection: Connection) -> Listing:
    """The connection tells which methods are allowed, and which parameters it already sends."""
    reader, operations = SchemaReader(document), []
    for path, item in document["paths"].items():
        try:
            item = reader.follow(item)
        except Unsupported as error:
            operations.append(PackOperation(path, unsupported=str(error)))
            continue
        for method in () if path.startswith("x-") else _METHODS:
            if isinstance(node := item.get(method), dict):
                operation = _describe(node, method.upper(), path)
                try:
                    _Request(reader, document, item, node, connection).complete(operation)
                except Unsupported as error:
                    operation.unsupported = str(error)
                operations.append(operation)
    assign_names(operations)
    server = mapping(next(iter(sequence(document.get("servers"))), None)).get("url")
    base_path = re.sub(r"^[^/]*//[^/]*", "", str(server or document.get("basePath") or ""))
    return Listing(operations, plain_text(base_path.rstrip("/"), 100))


def _describe(node: dict[str, Any], method: str, path: str) -> PackOperation:
    name = str(node.get("operationId") or "")
    return PackOperation(
        name=name,
        labels=[name, f"{method} {path}", *(f"tag:{tag}" for tag in sequence(node.get("tags")))],
        summary=plain_text(node.get("summary"), 200),
        details=first_sentence(node.get("description")),
        target={"kind": KIND, "method": method, "path": path},
        writes=method not in READ_METHODS,
        deprecated=node.get("deprecated") is True,
    )


class _Request:
    """Collects one operation's arguments, and where in the request each one goes."""

    def __init__(
        self,
        reader: SchemaReader,
        document: dict[str, Any],
        item: dict[str, Any],
        node: dict[str, Any],
        connection: Connection,
    ) -> None:
        self._reader, self._item, self._node, self._connection = reader, item, node, connection
        self._is_swagger = "openapi" not in document
        self._consumes = sequence(node.get("consumes") or document.get("consumes"))
        self._schemas: dict[str, JsonSchema] = {}
        self._required: list[str] = []
        self._places: dict[str, dict[str, Any]] = {}
        self._media_type: str | None = None

    def complete(self, operation: PackOperation) -> None:
        method, path = operation.target["method"], operation.target["path"]
        if method not in get_args(HttpMethod):
            raise Unsupported(f"{method} cannot be sent")
        if method not in self._connection.methods:
            raise Unsupported(f"the connection does not allow {method}")
        body = self._node.get("requestBody")
        for parameter in self._parameters(path):
            if parameter["in"] == "body":
                types = self._consumes or [_JSON]
                body = parameter | {"content": {str(each): parameter for each in types}}
            else:
                self._add_parameter(parameter)
        if (body := self._reader.follow(body)) and (operation.writes or body.get("required")):
            self._add_body(body)
        operation.target |= {"parameters": self._places}
        if self._media_type:
            operation.target["media_type"] = self._media_type
        operation.arguments = {
            "type": "object",
            "properties": self._schemas,
            "required": self._required,
            "additionalProperties": False,
        }
        if method == "GET":
            with suppress(Unsupported):
                operation.result = self._result_schema()

    def _parameters(self, path: str) -> Iterator[dict[str, Any]]:
        """Yield the path's parameters first, so that they keep their names in a clash."""
        slots = SLOT.findall(path)
        found = {("path", name): {"in": "path", "name": name} for name in slots}
        for node in (
            *sequence(self._item.get("parameters")),
            *sequence(self._node.get("parameters")),
        ):
            parameter = self._reader.follow(node)
            place, name = parameter.get("in"), str(parameter.get("name") or "")
            if (
                place in _PLACES
                and (name or place == "body")
                and (place != "path" or name in slots)
            ):
                found[place, name.lower() if place == "header" else name] = parameter | {
                    "name": name
                }
        yield from sorted(found.values(), key=lambda each: _PLACES.index(each["in"]))

    def _add_parameter(self, parameter: dict[str, Any]) -> None:
        place, name = parameter["in"], parameter["name"]
        required = place == "path" or parameter.get("required") is True
        if self._is_sent_for_us(place, name):
            return
        if place == "cookie":
            if required:
                raise Unsupported("it needs a cookie, which its connection does not send")
            return
        if place == "formData":
            if parameter.get("type") == "file" or (self._consumes and not self._takes_form()):
                raise Unsupported(_UPLOAD)
            place, self._media_type = "body", FORM
        content = next(iter(mapping(parameter.get("content")).values()), None)
        source = mapping(content).get("schema") or parameter.get("schema") or parameter
        schema = self._reader.arguments(source)
        if text := plain_text(parameter.get("description"), 200):
            schema["description"] = text
        if required and "default" in mapping(source):
            schema["default"] = source["default"]
        style = {"style": "json"} if content else self._style(parameter)
        self._add(name, schema, required, {"place": place, "name": name} | style)

    def _takes_form(self) -> bool:
        return any(str(each).startswith(FORM) for each in self._consumes)

    def _is_sent_for_us(self, place: str, name: str) -> bool:
        """Whether the connection or the client sets it. A method override would hide a write."""
        headers = [header.lower() for header in self._connection.headers]
        if place == "query" and name in dict(parse_qsl(urlsplit(self._connection.url).query)):
            return True
        if place == "header" and name.lower() in (*_OWN_HEADERS, *headers):
            return True
        if place == "cookie":
            return "cookie" in headers
        return place != "path" and bool(_METHOD_OVERRIDE.fullmatch(name.lower()))

    def _style(self, parameter: dict[str, Any]) -> dict[str, str]:
        """Return how a list or an object is written, unless by repeating the name."""
        in_query = parameter["in"] in ("query", "formData")
        if self._is_swagger:
            style = str(parameter.get("collectionFormat"))
            explodes = style == "multi" or parameter.get("type") != "array"
        else:
            style = str(parameter.get("style") or ("form" if in_query else "simple"))
            explodes = parameter.get("explode", style == "form")
        if style in ("label", "matrix"):
            raise Unsupported(f"a parameter has the style {style}")
        if style == "deepObject":
            return {"style": "deep"}
        if explodes or not in_query:
            return {}
        return {"style": "joined", "delimiter": _DELIMITERS.get(style, ",")}

    def _add_body(self, body: dict[str, Any]) -> None:
        if not (content := mapping(body.get("content"))):
            return
        self._media_type, media = _choose_media(content)
        schema = writable(self._reader.arguments(media.get("schema")))
        fields = schema.get("properties")
        if any(part.get("format") == "binary" for part in (schema, *(fields or {}).values())):
            raise Unsupported(_UPLOAD)
        # Alternatives that have fields of their own cannot be spread into one list of arguments.
        has_variants = any("properties" in branch for branch in schema.get("anyOf", ()))
        if fields and not has_variants and not self._media_type.startswith("text/"):
            for name, part in fields.items():
                encoding = mapping(mapping(media.get("encoding")).get(name))
                style = {"style": "deep"} if self._media_type == FORM else {}
                if style and encoding and encoding.get("style") != "deepObject":
                    style = self._style({"in": "formData"} | encoding)
                elif style and not encoding and part.get("type") != "object":
                    style = {}
                place = {"place": "body", "name": name} | style
                self._add(name, part, name in schema.get("required", ()), place)
        else:
            schema.setdefault("description", "The body of the request.")
            self._add("body", schema, body.get("required") is True, {"place": "whole_body"})

    def _add(self, name: str, schema: JsonSchema, required: bool, place: dict[str, Any]) -> None:
        while name in self._schemas:
            name = f"{place['place'].replace('whole_body', 'request')}_{name}"
        self._schemas[name], self._places[name] = schema, place
        if required:
            self._required.append(name)

    def _result_schema(self) -> JsonSchema | None:
        """Return the result's schema, if the operation has one kind of success, and it is JSON."""
        responses = mapping(self._node.get("responses"))
        successes = [node for status, node in responses.items() if status.startswith("2")]
        if len(successes) != 1:
            return None
        response = self._reader.follow(successes[0])
        content = mapping(response.get("content"))
        types = sequence(self._node.get("produces")) if self._is_swagger else list(content)
        if not all("json" in str(each) for each in types) or len(content) > 1:
            return None
        source = mapping(next(iter(content.values()), response)).get("schema")
        shape = self._reader.result(source)
        if not {"array", "object"} & set(shape.get("type", ())):
            return None
        # Real services answer with a list where one object is declared, and the other way round.
        return shape | {"type": ["array", "object", "null"]}


def _choose_media(content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    by_type = {name.partition(";")[0].strip().lower(): part for name, part in content.items()}
    for wanted in (
        _JSON,
        r"[\w.-]+/([\w.-]+\+)?json",
        r"(\*|application)/\*.*",
        FORM,
        "text/plain",
    ):
        for name, part in by_type.items():
            if re.fullmatch(wanted, name):
                return _JSON if "*" in name else name, mapping(part)
    if any(name.startswith(("multipart/", "application/octet", "image/")) for name in by_type):
        raise Unsupported(_UPLOAD)
    raise Unsupported(f"its body is {plain_text(next(iter(by_type)), 60)}, which cannot be sent")


def _invalid(reason: str) -> InputError:
    return InputError(ErrorCode.INVALID_CONFIG, f"Its document {reason}.")
