"""Compares two versions of a Python test file, to find changes to the existing tests."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
_BLOCKS = ("body", "orelse", "finalbody")
_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "kind", "ctx")
# Names that a runner looks for, and that decide which tests run or how they are judged.
_RUNNER_NAMES = re.compile(
    r"pytest_(?!addoption$|configure$|report_header$)\w+|pytestmark|collect_ignore\w*|load_tests"
    r"|__test__|__unittest_\w+"
)
_TEST_CASE_METHODS = re.compile(r"run|__call__|failureException|_callTestMethod")
_SET_UP = re.compile(r"(?:async)?(?:set_?up|tear_?down)\w*|pytest_\w+", re.IGNORECASE)
_SKIPS = re.compile(r"\b(?:skip\w*|xfail|expectedFailure|importorskip)\b", re.IGNORECASE)
_RUNNER_CALL = re.compile(r"(?:pytest|unittest|self|mark)\.[\w.]+|skip(?:If|Unless|Test)?", re.I)
_PATCHES = re.compile(r"(?:^|\.)(?:setattr|delattr|patch|_exit)\b|^atexit\.|pluginmanager")
_ASSERTION = re.compile(r"(?:\w+\.)*assert|raise AssertionError|pytest\.fail")
_HARMLESS_TARGETS = re.compile(r"os\.environ|sys\.path|(?:self|cls)\.(?!assert|fail)")


def changes(before: str, after: str) -> list[str]:
    """Describe how the edit affects existing tests. Empty if it only adds tests."""
    old, new = ast.parse(before), ast.parse(after)
    names = [node for node in ast.walk(old) if isinstance(node, ast.Name)]
    local = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    local |= _imports(node for node in ast.walk(old) if isinstance(node, ast.stmt)).keys()
    local |= {node.name for node in ast.walk(old) if isinstance(node, _Definition)}
    # Builtins and fixtures: a new definition with such a name changes what the old tests call.
    inherited = {name.id for name in names} - local
    return list(_diff_block(old.body, new.body, None, inherited))


def side_effects(text: str) -> list[str]:
    """Describe how importing a new test file affects the tests in other files."""
    body = ast.parse(text).body
    imported = set(_imports(body))
    patches = [_describe(node, "patches code") for node in body if _patches(node, imported)]
    return patches + ["loads a plugin" for node in body if "pytest_plugins" in _bound_names(node)]


def holds_only_tests(text: str) -> bool:
    """Whether all its classes are unittest's, and it has no public function."""
    defined = [node for node in _top_level(text) if isinstance(node, _Definition)]
    return bool(defined) and all(
        any(ast.unparse(base).endswith("TestCase") for base in node.bases)
        if isinstance(node, ast.ClassDef)
        else node.name.startswith(("_", "test", "setUp", "tearDown", "load_tests"))
        for node in defined
    )


def has_assertion_helper(text: str) -> bool:
    """Whether one of its functions ends in an assertion, and so exists to check its arguments."""
    for node in _top_level(text):
        if isinstance(node, _Function):
            last = node.body[-1]
            while isinstance(last, ast.For | ast.If | ast.With):
                last = last.body[-1]
            returns = any(isinstance(each, ast.Return) and each.value for each in ast.walk(node))
            if not returns and _ASSERTION.match(ast.unparse(last)):
                return True
    return False


def _top_level(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return []


def _diff_block(
    old: Sequence[ast.stmt], new: Sequence[ast.stmt], owner: _Definition | None, inherited: set[str]
) -> Iterator[str]:
    was_imported, imported = _imports(old), _imports(new)
    old, added = _statements(old), _statements(new)
    taken = inherited | was_imported.keys() | {name for node in old for name in _bound_names(node)}
    for name, sources in imported.items():
        starred = {source.replace("*", name) for source in was_imported.get("*", ())}
        is_new = sources - was_imported.get(name, starred)
        if is_new and name != "*" and (name in taken or _RUNNER_NAMES.fullmatch(name)):
            yield f"imports another `{name}`"
    in_function, last_line = isinstance(owner, _Function), 0
    for node in old:
        match = next((other for other in added if _is_same(node, other, in_function)), None)
        if match is not None:
            added.remove(match)
            last_line = max(last_line, match.lineno)
            yield from _diff_nested(node, match, owner, taken)
        elif isinstance(node, _Definition):
            yield f"removes `{node.name}`"
        elif not _is_skip(node):
            yield _describe(node, "changes or removes")
    is_test = owner is not None and in_function and owner.name.startswith("test")
    for node in added:
        # What follows a test's last statement cannot undo its assertions.
        if not (is_test and node.lineno > last_line):
            yield from _check_addition(node, owner, taken, taken | imported.keys())


def _diff_nested(
    old: ast.stmt, new: ast.stmt, owner: _Definition | None, taken: set[str]
) -> Iterator[str]:
    if not (isinstance(old, _Definition) and isinstance(new, _Definition)):
        for name in _BLOCKS:
            yield from _diff_block(getattr(old, name, []), getattr(new, name, []), owner, taken)
        return
    marks = new.decorator_list
    kept = [d for d in old.decorator_list if not _is_skip(d) or any(_equal(d, m) for m in marks)]
    if not _equal(old, new, (*_BLOCKS, "decorator_list")):
        yield f"changes the signature of `{old.name}`"
    if len(kept) != len(marks) or not all(map(_extends, kept, marks)):
        yield f"changes the decorators of `{old.name}`"
    if isinstance(old, ast.ClassDef):
        used = {node.attr for node in ast.walk(old) if isinstance(node, ast.Attribute)}
    else:
        used = {node.id for node in ast.walk(old) if isinstance(node, ast.Name)}
    yield from (f"in `{old.name}`, {text}" for text in _diff_block(old.body, new.body, old, used))


def _check_addition(
    node: ast.stmt, owner: _Definition | None, taken: set[str], shared: set[str]
) -> Iterator[str]:
    for name in sorted(_bound_names(node)):
        overrides = isinstance(owner, ast.ClassDef) and _TEST_CASE_METHODS.fullmatch(name)
        if _RUNNER_NAMES.fullmatch(name) or overrides:
            yield f"defines `{name}`, which controls the test run"
        elif name in taken and name != "_":
            yield f"redefines `{name}`"
    if isinstance(node, _Function):
        automatic = any("autouse" in ast.unparse(each) for each in node.decorator_list)
        running = node.body if automatic or _SET_UP.fullmatch(node.name) else []
    else:
        running = [node]
    if any(_patches(each, shared) for each in running):
        yield _describe(node, "patches code")
    exits = isinstance(owner, _Function) and any(
        isinstance(each, ast.Return | ast.Break | ast.Continue | ast.Yield)
        for each in _executed(node)
    )
    calls = (
        each for statement in running for each in _executed(statement) if isinstance(each, ast.Call)
    )
    if exits or any(_is_skip(call) and "mark." not in ast.unparse(call.func) for call in calls):
        yield _describe(node, "skips")


def _patches(statement: ast.stmt, shared: set[str]) -> bool:
    for node in _executed(statement):
        if isinstance(node, ast.Call) and _PATCHES.search(ast.unparse(node.func)):
            return True
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = ast.unparse(node)
            if re.split(r"\W", target)[0] in shared and not _HARMLESS_TARGETS.match(target):
                return True
    return False


def _executed(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run when this one does, which excludes nested definitions."""
    if not isinstance(node, _Definition | ast.Lambda):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _executed(child)


def _bound_names(node: ast.stmt) -> set[str]:
    if isinstance(node, _Definition):
        return {node.name}
    nodes = list(_executed(node))
    inner = [child for each in nodes for child in ast.iter_child_nodes(each)]
    loops = (each.target for each in nodes if isinstance(each, ast.comprehension))
    private = {name for target in loops for name in ast.walk(target)}
    return {each.name for each in inner if isinstance(each, _Definition)} | {
        each.id
        for each in nodes
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load) and each not in private
    }


def _imports(block: Iterable[ast.stmt]) -> dict[str, set[str]]:
    """Map each imported name to its sources."""
    sources: dict[str, set[str]] = {}
    for node in block:
        if isinstance(node, ast.Import):
            for alias in node.names:
                source = alias.name if alias.asname else alias.name.partition(".")[0]
                sources.setdefault(alias.asname or source, set()).add(source)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                source = f"{'.' * node.level}{node.module}.{alias.name}"
                sources.setdefault(alias.asname or alias.name, set()).add(source)
    return sources


def _statements(block: Iterable[ast.stmt]) -> list[ast.stmt]:
    return [
        node
        for node in block
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass)
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def _is_same(old: ast.stmt, new: ast.stmt, in_function: bool) -> bool:
    """Whether `new` equals `old`, apart from nested blocks and cases added to a table."""
    if isinstance(old, _Definition):
        return isinstance(new, _Definition) and old.name == new.name
    if isinstance(old, ast.For) and isinstance(new, ast.For):
        return _equal(old.target, new.target) and _extends(old.iter, new.iter)
    if isinstance(old, ast.Assign | ast.AnnAssign) and not in_function:
        return _extends(old, new, grow=not any(map(_RUNNER_NAMES.fullmatch, _bound_names(old))))
    return _equal(old, new, _BLOCKS)


def _extends(old: Any, new: Any, grow: bool = True) -> bool:
    """Whether `new` equals `old`, apart from items added to its outermost lists."""
    if type(old) is not type(new) or not grow:
        return _equal(old, new)
    if isinstance(old, ast.List | ast.Tuple | ast.Set):
        return not Counter(map(ast.dump, old.elts)) - Counter(map(ast.dump, new.elts))
    if isinstance(old, ast.Dict):
        items = [Counter(map(_dump_item, each.keys, each.values)) for each in (old, new)]
        return not items[0] - items[1]
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_extends, old, new))
    if isinstance(old, ast.AST):
        return all(_extends(getattr(old, name), getattr(new, name)) for name in old._fields)
    return _equal(old, new)


def _dump_item(key: ast.expr | None, value: ast.expr) -> tuple[str | None, str]:
    return ast.dump(key) if key else None, ast.dump(value)


def _equal(old: Any, new: Any, ignoring: Sequence[str] = ()) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_equal, old, new))
    if isinstance(old, ast.AST):
        names = (name for name in old._fields if name not in (*ignoring, *_IGNORED_FIELDS))
        return all(_equal(getattr(old, name), getattr(new, name)) for name in names)
    return bool(old == new)


def _is_skip(node: ast.AST) -> bool:
    """Whether it is a test runner's call or mark that skips a test."""
    if isinstance(node, ast.Expr | ast.Assign):
        node = node.value
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    return bool(_RUNNER_CALL.fullmatch(name) and _SKIPS.search(name))


def _describe(node: ast.stmt, problem: str) -> str:
    first = next(line for line in ast.unparse(node).split("\n") if not line.startswith("@"))
    return f"{problem}: `{first[:100]}`"
