"""Large values, stored under their SHA-256. Storing one holds it for `current_holder`."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, LiteralString

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.spec.bundle import Bundle
from cerebrum.store.database import Database
from cerebrum.store.holds import current_holder
from cerebrum.util import large_json

_CACHE_BYTES = 32 * limits.MIB


class BlobStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        # An LRU cache of parsed values: each child of a fan-out reads one item of the same list.
        self._parsed: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._parsed_bytes = 0
        self._fetching = asyncio.Lock()

    async def put(self, content: bytes) -> str:
        return await self._insert("blobs", content)

    async def _insert(self, table: LiteralString, content: bytes, ref: str | None = None) -> str:
        ref = ref or hashlib.sha256(content).hexdigest()
        await self._database.rows(
            f"""INSERT INTO {table} SELECT %(ref)s::text, %(content)b
                WHERE add_holds(%(holder)s, ARRAY[%(ref)s::text]) ON CONFLICT DO NOTHING""",
            {"ref": ref, "content": content, "holder": current_holder.get()},
        )
        return ref

    async def put_shared(self, value: Value, content: bytes) -> Value:
        """Hold a blob that many jobs use, and send its content only if it is not stored."""
        # Two statements: the second must see what an erasure deleted while the first waited.
        await self._database.value(
            "SELECT add_holds(%s, ARRAY[%s::text])", [current_holder.get(), value.ref]
        )
        if not await self._database.value("SELECT true FROM blobs WHERE ref = %s", [value.ref]):
            await self._insert("blobs", content, value.ref)
        return value

    async def get(self, ref: str) -> bytes:
        return (await self._get_all([ref]))[ref]

    async def pack(
        self, data: Any, inline_bytes: int = INLINE_BYTES, *, parsed: bool = False
    ) -> Value:
        """Wrap `data` in a Value, and store it as a blob if it is over `inline_bytes`."""
        if not data or (isinstance(data, str) and len(data) <= INLINE_BYTES):
            value, content = serialize(data, inline_bytes, parsed)
        else:
            value, content = await asyncio.to_thread(serialize, data, inline_bytes, parsed)
        if value.ref:
            await self._insert("blobs", content, value.ref)
        return value

    async def load(self, value: Value) -> Any:
        """Return the value's data. It is shared through the cache, so do not change it."""
        return (await self.loader([value]))(value)

    async def job_input(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `input` of a job's row, with its prompt and its inputs loaded."""
        loaded = {name: await self.load(Value(**stored[name])) for name in ("prompt", "inputs")}
        return {**stored, **loaded}

    async def loader(self, values: Iterable[Value]) -> Callable[[Value], Any]:
        """Fetch the values' blobs in one query, and return a synchronous `load` for them."""
        refs = {value.ref for value in values if value.ref}
        loaded = await self._load(refs) if refs else {}

        def load(value: Value) -> Any:
            if value.ref is None:
                return value.data
            return loaded[value.ref] if value.index is None else loaded[value.ref][value.index]

        return load

    async def put_bundle(self, bundle: Bundle) -> str:
        return await self._insert("bundles", bundle.model_dump_json().encode())

    async def get_bundle(self, ref: str) -> Bundle:
        content = await self._database.value("SELECT content FROM bundles WHERE ref = %s", [ref])
        if content is None:
            raise _missing_error(ref)
        return Bundle.model_validate_json(content)

    async def _load(self, refs: set[str]) -> dict[str, Any]:
        async with self._fetching:
            if absent := [ref for ref in refs if ref not in self._parsed]:
                for ref, content in (await self._get_all(absent)).items():
                    data = await asyncio.to_thread(large_json.loads, content)
                    self._parsed[ref] = data, len(content)
                    self._parsed_bytes += len(content)
            for ref in refs:
                self._parsed.move_to_end(ref)
            loaded = {ref: self._parsed[ref][0] for ref in refs}
            while self._parsed_bytes > _CACHE_BYTES:
                self._parsed_bytes -= self._parsed.popitem(last=False)[1][1]
            return loaded

    async def _get_all(self, refs: list[str]) -> dict[str, bytes]:
        sql = "SELECT ref, content FROM blobs WHERE ref = ANY(%s)"
        contents = {row["ref"]: row["content"] for row in await self._database.rows(sql, [refs])}
        for ref in refs:
            if ref not in contents:
                raise _missing_error(ref)
        return contents


def serialize(data: Any, inline_bytes: int, parsed: bool) -> tuple[Value, bytes]:
    content = large_json.dumps(data).encode()
    check_size(len(content))
    value = Value.of(data, parsed=parsed, size=len(content))
    if len(content) > inline_bytes:
        value = value.stored_as(hashlib.sha256(content).hexdigest())
    return value, content


def check_size(size: int) -> None:
    if size > limits.MAX_VALUE_BYTES:
        raise CerebrumError(
            ErrorCode.LIMIT_EXCEEDED,
            f"a value of {size:,} bytes is over the limit of {limits.MAX_VALUE_BYTES:,}.",
        )


def _missing_error(ref: str) -> CerebrumError:
    return CerebrumError(
        ErrorCode.VALUE_MISSING, f"Nothing is stored under {ref[:64]} in this database."
    )
