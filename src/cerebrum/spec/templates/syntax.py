"""Checking a template's syntax tree, finding the paths that it reads, and inserting guards."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches

from jinja2 import TemplateSyntaxError, meta, nodes
from jinja2.visitor import NodeTransformer, NodeVisitor

from cerebrum import limits
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.templates.environment import SANDBOX

_FORBIDDEN_TAGS: dict[type, str] = {
    nodes.Include: "include",
    nodes.Import: "import",
    nodes.FromImport: "from",
    nodes.Extends: "extends",
    nodes.Block: "block",
    nodes.EvalContextModifier: "autoescape",
    nodes.ScopedEvalContextModifier: "autoescape",
}


def parse(source: str) -> nodes.Template:
    if len(source) > limits.MAX_TEMPLATE_CODE_CHARS:
        _check_size(source)
    tree = SANDBOX.parse(source)
    for node in tree.find_all(nodes.Node):
        if problem := _problem(node):
            raise TemplateSyntaxError(problem, node.lineno)
    return tree


def is_expression(source: str) -> bool:
    """Whether the template is one `{{ expression }}` and nothing else."""
    with suppress(TemplateSyntaxError):
        return lone_expression(SANDBOX.parse(source)) is not None
    return False


def lone_expression(tree: nodes.Template) -> nodes.Expr | None:
    match tree.body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            return only
    return None


def _check_size(source: str) -> None:
    """Limit the size of the tags. Plain text compiles quickly, but large tags take minutes."""
    size = 0
    for line, kind, text in SANDBOX.lex(source):
        size += 0 if kind in ("data", "comment") else len(text)
        if size > limits.MAX_TEMPLATE_CODE_CHARS:
            limit = f"{limits.MAX_TEMPLATE_CODE_CHARS:,} characters"
            raise TemplateSyntaxError(f"its tags pass the limit of {limit}; use a loop", line)


def _problem(node: nodes.Node) -> str | None:
    match node:
        case nodes.Filter(name=name) if name not in SANDBOX.filters:
            return _unknown("filter", name, SANDBOX.filters)
        case nodes.Test(name=name) if name not in SANDBOX.tests:
            return _unknown("test", name, SANDBOX.tests)
        case nodes.Sub(left=nodes.Getattr(node=nodes.Name(name="levels"), attr=level)):
            return f"the hyphen after `levels.{level}` is read as a minus sign"
    if tag := _FORBIDDEN_TAGS.get(type(node)):
        return f"`{{% {tag} %}}` is not available; share text with `prompt_ref` or a macro"
    return None


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, [other for other in known if other.isidentifier()], 1, 0.7)
    return f"there is no {kind} named `{name}`" + (f"; did you mean `{close[0]}`?" if close else "")


def _split_path(node: nodes.Node) -> tuple[nodes.Node, str, list[nodes.Node]]:
    """Split `a.b[c]` into `a`, a "." or a "[" for each key, and the keys."""
    style, keys = "", list[nodes.Node]()
    while True:
        match node:
            case nodes.Getattr():
                style, keys = "." + style, [nodes.Const(node.attr), *keys]
            case nodes.Getitem() if not isinstance(node.arg, nodes.Slice):
                style, keys = "[" + style, [node.arg, *keys]
            case _:
                return node, style, keys
        node = node.node


def paths_read(tree: nodes.Template) -> frozenset[KeyPath]:
    collector = _PathCollector()
    collector.visit(tree, {*SANDBOX.globals, "self"})
    if tree.find(nodes.Macro):
        # A macro also sees what is set below it, and Jinja knows best which names those are.
        outside = meta.find_undeclared_variables(tree)
        return frozenset(path for path in collector.paths if path[0] in outside)
    return frozenset(collector.paths)


class _PathCollector(NodeVisitor):
    """Visits nodes in execution order. `local` holds the names that are certain to be set."""

    def __init__(self) -> None:
        self.paths: set[KeyPath] = set()

    def _block(self, body: Iterable[nodes.Node | None], local: set[str]) -> set[str]:
        inner = set(local)
        for node in filter(None, body):
            self.visit(node, inner)
        return inner

    def _path(self, node: nodes.Node, local: set[str]) -> None:
        root, _, keys = _split_path(node)
        self._block(keys, local)
        if not isinstance(root, nodes.Name):
            (self.generic_visit if root is node else self.visit)(root, local)
        elif root.ctx != "load":
            local.add(root.name)
        elif root.name not in local:
            path: list[str | int] = [root.name]
            for key in keys:
                if not (isinstance(key, nodes.Const) and type(key.value) in (str, int)):
                    break
                path.append(key.value)
            self.paths.add(tuple(path))

    visit_Name = visit_Getattr = visit_Getitem = _path

    def visit_Call(self, node: nodes.Call, local: set[str]) -> None:
        callee = node.node.node if isinstance(node.node, nodes.Getattr) else node.node
        self._block([callee, *node.iter_child_nodes(exclude=("node",))], local)

    def visit_Assign(self, node: nodes.Assign, local: set[str]) -> None:
        self.visit(node.node, local)
        self.visit(node.target, local)

    def visit_AssignBlock(self, node: nodes.AssignBlock, local: set[str]) -> None:
        self._block([node.filter, *node.body], local)
        self.visit(node.target, local)

    def visit_FilterBlock(self, node: nodes.FilterBlock, local: set[str]) -> None:
        self._block([node.filter, *node.body], local)

    def visit_If(self, node: nodes.If, local: set[str]) -> None:
        branches = [self._block([arm.test, *arm.body], local) for arm in (node, *node.elif_)]
        local |= self._block(node.else_, local).intersection(*branches)

    def visit_For(self, node: nodes.For, local: set[str]) -> None:
        self._block([node.iter, *node.else_], local)
        self._block(node.body, self._block([node.target, node.test], local) | {"loop"})

    def visit_With(self, node: nodes.With, local: set[str]) -> None:
        self._block([*node.values, *node.targets, *node.body], local)

    def visit_Macro(self, node: nodes.Macro, local: set[str]) -> None:
        local.add(node.name)
        self._callable(node, local)

    def visit_CallBlock(self, node: nodes.CallBlock, local: set[str]) -> None:
        self.visit(node.call, local)
        self._callable(node, local)

    def _callable(self, node: nodes.Macro | nodes.CallBlock, local: set[str]) -> None:
        self._block(
            [*node.args, *node.defaults, *node.body], local | {"caller", "varargs", "kwargs"}
        )


def with_guards(tree: nodes.Template) -> nodes.Template:
    """Rewrite the tree in place, so that operations with no Jinja hook reach the sandbox too."""
    _GuardInserter().visit(tree)
    tree.set_environment(SANDBOX)
    return tree


def _filter(name: str, value: nodes.Node, *args: nodes.Node, line: int) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None, lineno=line)


class _GuardInserter(NodeTransformer):
    def _path(self, node: nodes.Expr) -> nodes.Node:
        root, style, keys = _split_path(node)
        if root is node:  # a slice, which may copy a great deal
            return _filter("$check", self.generic_visit(node), line=node.lineno)
        label = root.name if isinstance(root, nodes.Name) else "(…)"
        source = nodes.Const(label), nodes.Const(style)
        return _filter(
            "$lookup", self.visit(root), *source, *map(self.visit, keys), line=node.lineno
        )

    visit_Getattr = visit_Getitem = _path

    def _literal(self, node: nodes.Expr) -> nodes.Node:
        if getattr(node, "ctx", "load") != "load":
            return node
        return _filter("$size", self.generic_visit(node), line=node.lineno)

    visit_List = visit_Dict = visit_Tuple = _literal

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        if isinstance(callee := node.node, nodes.Getattr):
            node.node = _filter("$method", callee.node, nodes.Const(callee.attr), line=node.lineno)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        parts = nodes.List([self.visit(part) for part in node.nodes])
        return _filter("$concat", parts, line=node.lineno)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        check = _filter("$check", nodes.Const(None), line=node.lineno)
        node.body.insert(0, nodes.ExprStmt(check, lineno=node.lineno))
        if node.test:
            node.test = _filter("$check", node.test, line=node.lineno)
        return node
