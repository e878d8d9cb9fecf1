"""The Jinja environment: how templates look data up, print it, and call filters and methods."""

import json
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import islice
from typing import Any

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.exceptions import SecurityError
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from jinja2.sandbox import MAX_RANGE, ImmutableSandboxedEnvironment
from jinja2.utils import missing

from cerebrum.spec.skipped import SkippedFields
from cerebrum.spec.templates import arithmetic, guard
from cerebrum.spec.templates.filters import FILTERS
from cerebrum.util.text import clip
from cerebrum.util.values import preview

_VIEWS = (KeysView, ValuesView, ItemsView)
_DATA = (Mapping, list, str, int, float, type(None))
_UNBOUNDED_METHODS = {"encode", "format_map", "fromkeys", "maketrans", "to_bytes", "translate"}
_TEXT_FILTERS = {
    *("capitalize", "center", "e", "escape", "forceescape", "format", "indent", "lower"),
    *("replace", "safe", "string", "striptags", "title", "trim", "truncate", "upper"),
    *("wordcount", "wordwrap"),
}
_is_strict = ContextVar("is_strict", default=False)


@contextmanager
def strict_missing() -> Iterator[None]:
    """Allow only `is defined` and `default` on a missing value, so that `x != 1` is an error."""
    token = _is_strict.set(True)
    try:
        yield
    finally:
        _is_strict.reset(token)


def _unless_strict(method: Callable[..., Any]) -> Any:
    def checked(self: Undefined, *args: Any) -> Any:
        return self._fail_with_undefined_error() if _is_strict.get() else method(self, *args)

    return checked


class MissingValue(StrictUndefined):
    """An undefined value. It can be tested or given a default, but not otherwise used."""

    __slots__ = ("owner", "path")
    __eq__, __ne__ = _unless_strict(Undefined.__eq__), _unless_strict(Undefined.__ne__)
    __hash__, __bool__ = _unless_strict(Undefined.__hash__), _unless_strict(Undefined.__bool__)
    __repr__ = __index__ = StrictUndefined._fail_with_undefined_error

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.path = self.owner = ""

    @property
    def _undefined_message(self) -> str:
        name, holder = self._undefined_name, self._undefined_obj
        if self._undefined_hint:
            cause = self._undefined_hint.rstrip(".")
        elif holder is missing:
            cause = f"nothing here is named `{name}`"
        else:
            cause = f"{f'`{self.owner}`' if self.owner else 'the value'} {_explain(holder, name)}"
        subject = f"`{self.path or name}`" if self.path or name else "A value"
        return f"{subject} is undefined: {cause}. Test it with `is defined`, or use `| default(…)`."


def _explain(container: Any, key: Any) -> str:
    if isinstance(container, SkippedFields):
        text = "was skipped"
    elif isinstance(container, Mapping):
        keys = clip(", ".join(map(str, islice(container, 50))), 300)
        text = f"has no {preview(key)}" + (f", only {keys}" if keys else "")
    elif isinstance(container, list | tuple):
        text = f"is a list of length {len(container)}"
    elif isinstance(container, str):
        text = f"is the text {preview(container)}"
    else:
        text = f"is {preview(container)}"
    if isinstance(key, str) and callable(getattr(container, key, None)):
        text += f" (to call the method, write `{key}()`)"
    return text


def _default(value: Any) -> Any:
    """Convert a template-only value for `json.dumps`."""
    if isinstance(value, Undefined):
        return str(value)  # an error, except for an inline `if` with no `else`
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if callable(value):
        raise TypeError("a function cannot be printed; call it with ()")
    raise TypeError(f"a {type(value).__name__} cannot be printed")


def to_json(value: Any, indent: int | str | None = None) -> str:
    guard.measure(value)
    if indent is None:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_default)
    guard.require_size(indent if isinstance(indent, int) else 0)
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_default, indent=indent)
    return "".join(guard.check_each(encoder.iterencode(value)))


def to_text(value: Any) -> str:
    return str(value) if isinstance(value, str | Undefined) else to_json(value)


@pass_context  # This also keeps Jinja from evaluating anything while it compiles
def _finalize(_: Context, value: Any) -> str:
    text = to_text(value)
    guard.check_time()
    guard.spend(len(text) + 8)
    return text


def _join(value: Iterable[Any], d: Any = "", attribute: str | int | None = None) -> str:
    if attribute is not None:
        value = SANDBOX.call_filter("map", value, kwargs={"attribute": attribute}, context=_EMPTY)
    texts, separator = list(guard.check_each(map(to_text, value))), to_text(d)
    guard.require_size(len(texts) * len(separator))
    return separator.join(texts)


def _sum(iterable: Iterable[Any], attribute: str | int | None = None, start: Any = 0) -> Any:
    if attribute is not None:
        iterable = map(make_attrgetter(SANDBOX, attribute), iterable)
    return arithmetic.total(iterable, start)


def _range(*args: int) -> range:
    if (numbers := range(*args))[MAX_RANGE:]:
        raise guard.RenderLimitError(f"asks for a range of more than {MAX_RANGE:,} numbers")
    return numbers


def _lookup(value: Any, root: str, style: str, *keys: Any) -> Any:
    """Follow a whole path. `style` has a "." or a "[" for each key, as the author wrote it."""
    guard.check_time()
    resolved = 0
    for key in keys:
        if isinstance(value, Undefined):
            break
        value = SANDBOX.getitem(value, key)
        resolved += 1
    if isinstance(value, SkippedFields):
        value = MissingValue("that level was skipped")
    if not isinstance(value, MissingValue) or (value.path and not resolved):
        return value
    steps = [
        f".{key}" if mark == "." else f"[{preview(key)}]"
        for mark, key in zip(style, keys, strict=True)
    ]
    result = MissingValue(value._undefined_hint, value._undefined_obj, value._undefined_name)
    result.path = root + "".join(steps)
    result.owner = root + "".join(steps[: resolved - 1]) if resolved else value.owner
    return result


def _method(value: Any, name: str) -> Any:
    """Return the method for `value.name(...)`. Data is not callable, so keys are ignored."""
    if isinstance(value, Undefined):
        return value
    if not hasattr(value, name):
        raise TypeError(f"{preview(value)} has no method {name}()")
    method = ImmutableSandboxedEnvironment.getattr(SANDBOX, value, name)
    if name in _UNBOUNDED_METHODS or isinstance(method, Undefined):
        raise SecurityError(f"{name}() is not allowed: templates only read their data.")
    size = guard.METHOD_SIZES.get(name) if isinstance(value, str) else None
    if size is None:
        return method

    def guarded(*args: Any, **kwargs: Any) -> Any:
        guard.require_size(size(value, *args, **kwargs))
        return method(*args, **kwargs)

    return guarded


def _guarded_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    at = 1 if hasattr(function, "jinja_pass_arg") else 0
    size = guard.FILTER_SIZES.get(name)

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        value, rest = args[at], args[at + 1 :]
        if name in _TEXT_FILTERS or isinstance(value, MissingValue):
            value = to_text(value)
        if name == "replace":
            rest = (*map(to_text, rest[:2]), *rest[2:])
        if size:
            guard.require_size(size(value, *rest, **kwargs))
        if name == "sum":  # adding up lists is quadratic, and all inside one call
            value = guard.check_each(value)
        return guard.check_result(function(*args[:at], value, *rest, **kwargs))

    return guarded


def _guarded_test(name: str, function: Any) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        guard.check_time()
        if _is_strict.get() and name not in ("defined", "undefined"):
            for missing_value in (arg for arg in args if isinstance(arg, MissingValue)):
                missing_value._fail_with_undefined_error()
        return function(*args, **kwargs)

    return guarded


class _TemplateEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(arithmetic.OPERATORS)
    concat = staticmethod(guard.join_output)

    def __init__(self) -> None:
        super().__init__(
            undefined=MissingValue, finalize=_finalize, keep_trailing_newline=True, optimized=False
        )
        del self.globals["lipsum"], self.filters["random"]  # rendering must be deterministic
        del self.filters["urlize"], self.filters["xmlattr"]  # of use only in HTML
        self.globals["range"] = _range
        self.filters.update(tojson=to_json, pprint=lambda value: to_json(value, 2), join=_join)
        self.filters.update(FILTERS, sum=_sum, round=arithmetic.round_number)
        for name in self.filters.keys() - {"default", "d"}:
            self.filters[name] = _guarded_filter(name, self.filters[name])
        self.tests = {name: _guarded_test(name, test) for name, test in self.tests.items()}
        # `with_guards` inserts these into the tree. Their names are not valid in a template.
        self.filters["$lookup"] = _lookup
        self.filters["$method"] = _method
        self.filters["$concat"] = _join
        self.filters["$check"] = guard.check_result
        self.filters["$size"] = guard.check_size

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Data has keys and no attributes, so `inputs.items` is never the dict's method."""
        if isinstance(obj, Undefined):
            return obj
        if isinstance(argument, MissingValue):
            return argument
        if not isinstance(obj, _DATA):
            return super().getitem(obj, argument)
        try:
            return obj[argument]  # type: ignore[index]
        except (LookupError, TypeError):
            return MissingValue(obj=obj, name=argument)

    getattr = getitem  # type: ignore[assignment]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        guard.check_operator(operator, left, right)
        return guard.check_result(arithmetic.calculate(operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Undefined):
            function()
        result = super().call(context, function, *args, **kwargs)
        if function is dict:
            guard.measure(result)
        return list(result) if isinstance(result, _VIEWS) else guard.check_result(result)


SANDBOX = _TemplateEnvironment()
_EMPTY = SANDBOX.from_string("").new_context()
