"""Compares two versions of a JavaScript or TypeScript test file, to find changes to old tests.

A file is parsed into tokens nested by brackets, which is enough to find statements and blocks.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pygments.lexers.javascript import JavascriptLexer
from pygments.token import Comment, Punctuation, String, is_token_subtype

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTINUES = re.compile(r"[-+*/%&|^<>=?:.,]+|[!=]==?|else|catch|finally|from")
_IMPORT = re.compile(
    r'import (.*) from ("[^"]*")|(?:const|let|var) (.*?) = (?:await import|require) \( ("[^"]*") \)'
    r"(?: \. \w+)*"
)
_DECLARATION = re.compile(
    r"(?:export )?(?:(?:async )?function|class) (?:\* )?([\w$]+)"
    r"|(?:(?:export )?(?:const|let|var) )?([\w$]+|[{[] [^=]*? [}\]])(?: : [^=]+)? = "
)
_TEST = re.compile(r'(?:await )?(?:\w+ \. |require \( "node:test" \) )?(?:x?test\b|x?it\b|\()')
_NEW_TESTS = re.compile(
    r"(?:await )?(?:t \. )?x?(?:test|it|describe|suite|context)\b(?! \. (?:before|after|mock))"
)
_ASSERTION = re.compile(r"\b(?:assert|expect|should) [.(]|^(?:await )?t \. (?!test)")
_FOCUS = re.compile(
    r"\b(?:test|it|describe|suite|context) (?:\. \w+ )?\. only\b|\b(?:fit|fdescribe) \( \""
)
_SKIP_MARK = re.compile(r"(?<=\w) \. (?:skip|todo)(?= \()|\bx(?=(?:it|test|describe) \()")
_SKIPS = re.compile(r"\b(?:t|this|ctx|context) \. (?:skip|todo|runOnly) \(|\bprocess \. exit\b")
_EARLY_EXIT = re.compile(r"\b(?:return|break|continue)\b")
_MOCKS = re.compile(
    r"\b(?:jest|vi|mock|sinon) \. (?:mock|doMock|spyOn|method|module|stub|replace)\b"
    r"|\bexpect \. extend\b|\brequire \. cache\b"
)
_EXPORTS = re.compile(r"^export\b|\bmodule\.exports\b|\bexports\.\w+ *=", re.MULTILINE)
_EXPORT_LIST = re.compile(r"(?:module \. exports =|export(?: default)?) \{ .*\}")
_MEMBER_ASSIGNMENT = re.compile(r"(?<![\w$])(?<!\. )([\w$]+)(?: \( \S+ \))?((?: \. [\w$]+)+) = ")


@dataclass
class _JsNode:
    """A token, or an opening bracket with what it encloses."""

    text: str
    starts_line: bool = False
    children: list[_JsNode] = field(default_factory=list)
    is_block: bool = False


_Statement = Sequence[_JsNode]


def changes(before: str, after: str) -> list[str]:
    """Describe how the edit affects existing tests. Empty if it only adds tests."""
    return list(_diff_block(_parse(before), _parse(after), in_test=False))


def side_effects(text: str) -> list[str]:
    """Describe how a new test file affects the tests in other files."""
    statements = _statements(_parse(text))
    imported = {name for each in statements for name in _imported(each)}
    focused = [_describe(s, "runs only some tests") for s in statements if _FOCUS.search(_text(s))]
    patching = (s for s in statements if _assigns_to(_text(s, blocks=False), imported))
    return focused + [_describe(each, "patches code") for each in patching]


def holds_only_tests(text: str) -> bool:
    """Whether a file with top-level tests or assertions exports nothing."""
    return not _EXPORTS.search(text)


def _diff_block(before: list[_JsNode], after: list[_JsNode], in_test: bool) -> Iterator[str]:
    old, new = _split_exports(_statements(before)), _split_exports(_statements(after))
    taken = {name for each in old for name in _free_names(each)}
    sources = {name: source for each in old for name, source in _imported(each).items()}
    unmatched = defaultdict(list)
    for index, each in enumerate(new):
        if not (imported := _imported(each)):
            unmatched[_outline(each)].append(index)
        for name, source in imported.items():
            if name in taken and sources.get(name) != source:
                yield f"imports another `{name}`"
    last = -1
    for each in (each for each in old if not _imported(each)):
        outline = _outline(each)
        if not (candidates := unmatched[outline] or unmatched[_SKIP_MARK.sub("", outline)]):
            yield _describe(each, "changes or removes")
            continue
        index = next((i for i in candidates if _text(new[i]) == _text(each)), candidates[0])
        candidates.remove(index)
        last = max(last, index)
        yield from _diff_nested(each, new[index], in_test or bool(_TEST.match(outline)))
    for index in sorted(index for indexes in unmatched.values() for index in indexes):
        if _FOCUS.search(_text(new[index])):
            yield _describe(new[index], "runs only some tests")
        # What follows a test's last statement cannot undo its assertions.
        elif not (in_test and index > last):
            yield from _check_addition(new[index], taken)


def _split_exports(statements: list[_Statement]) -> list[_Statement]:
    """Split an export list into a statement for each name, so a new name counts as an addition."""
    result: list[_Statement] = []
    for each in statements:
        if each[-1].text == "{" and _EXPORT_LIST.fullmatch(_text(each)):
            result += [[_JsNode("exports"), *item] for item in _split_commas(each[-1])]
        else:
            result.append(each)
    return result


def _diff_nested(old: _Statement, new: _Statement, in_test: bool) -> Iterator[str]:
    """Compare the blocks and the lists of two statements that have the same outline."""
    for before, after in zip(_omitted(old), _omitted(new), strict=True):
        if _text([before]) == _text([after]):
            continue
        if before.is_block:
            yield from _diff_block(before.children, after.children, in_test)
        elif _items(before) - _items(after) or _ASSERTION.search(_text(old, blocks=False)):
            yield _describe(old, "changes")


def _check_addition(statement: _Statement, taken: set[str]) -> Iterator[str]:
    text = _text(statement)
    if _NEW_TESTS.match(text):
        return
    declared = _DECLARATION.match(text)
    for name in sorted(taken.intersection(_declared(statement))):
        yield f"redefines `{name}`"
    running = _text(statement, blocks=False) if declared else text
    if _MOCKS.search(running) or _assigns_to(running, taken):
        yield _describe(statement, "patches code")
    if _SKIPS.search(running) or (_EARLY_EXIT.search(running) and re.match(r"return|if", text)):
        yield _describe(statement, "skips")


def _assigns_to(text: str, names: set[str]) -> bool:
    """Whether it sets a property of one of these objects, or of a required module."""
    return any(
        (root == "require" or root in names) and not rest.startswith((" . env", " . exports"))
        for root, rest in _MEMBER_ASSIGNMENT.findall(text)
    )


def _declared(statement: _Statement) -> list[str]:
    match = _DECLARATION.match(_text(statement, blocks=False))
    return _names(match[1] or match[2]) if match else []


def _imported(statement: _Statement) -> dict[str, str]:
    match = _IMPORT.fullmatch(_text(statement))
    if match is None:
        return {}
    source = (match[2] or match[4]).replace("node:", "").replace("assert/strict", "assert")
    return dict.fromkeys(_names(match[1] or match[3]), source)


def _names(pattern: str) -> list[str]:
    """Return the names that an import or a destructuring pattern binds."""
    return re.findall(r"(?<!\S)(?!as |type )([\w$]+)(?!\S| as | :)", pattern)


def _free_names(nodes: _Statement) -> set[str]:
    """Return the names that a statement declares or reads, except those local to its blocks."""
    names: set[str] = set()
    for index, node in enumerate(nodes):
        is_key = index + 1 < len(nodes) and nodes[index + 1].text == ":"
        if node.text.isidentifier() and not is_key and (not index or nodes[index - 1].text != "."):
            names.add(node.text)
        inner = _statements(node.children) if node.is_block else []
        local = {n for s in inner if s[0].text in ("const", "let", "var") for n in _declared(s)}
        names |= _free_names(node.children) - local
    return names


def _parse(source: str) -> list[_JsNode]:
    """Return the top-level nodes. Raise SyntaxError if the brackets do not match."""
    stack, starts_line = [_JsNode("")], False
    for kind, text in JavascriptLexer().get_tokens(source):
        is_punctuation = kind is Punctuation
        if is_token_subtype(kind, Comment) or not text.strip():
            starts_line |= "\n" in text
            continue
        siblings = stack[-1].children
        if is_punctuation and text in _CLOSERS.values():
            if _CLOSERS.get(stack.pop().text) != text:
                raise SyntaxError("unmatched bracket")
            if siblings and siblings[-1].text == ",":
                siblings.pop()
        else:
            is_quoted = kind in (String.Single, String.Double)
            node = _JsNode(f'"{text[1:-1]}"' if is_quoted else text, starts_line)
            if is_punctuation and text in _CLOSERS:
                opens_block = siblings and siblings[-1].text in ("=>", "(", "else", "try")
                node.is_block = text == "{" and bool(opens_block)
                stack.append(node)
            elif text in _CLOSERS:  # inside a template string
                node.text = f'"{text}"'
            siblings.append(node)
        starts_line = False
    if len(stack) > 1:
        raise SyntaxError("unclosed bracket")
    return stack[0].children


def _statements(nodes: Sequence[_JsNode]) -> list[_Statement]:
    statements: list[list[_JsNode]] = [[]]
    for node in nodes:
        current = statements[-1]
        continues = current and any(_CONTINUES.fullmatch(n.text) for n in (current[-1], node))
        if node.text == ";" or (node.starts_line and not continues and not node.is_block):
            statements.append([])
        if node.text != ";":
            statements[-1].append(node)
    return [each for each in statements if each]


def _text(nodes: _Statement, blocks: bool = True, lists: bool = True) -> str:
    words = []
    for node in nodes:
        words.append(node.text)
        if node.text in _CLOSERS:
            shown = blocks if node.is_block else lists or node.text != "["
            words += [_text(node.children, blocks, lists) if shown else "", _CLOSERS[node.text]]
    return " ".join(word for word in words if word not in ("", ";"))


def _outline(statement: _Statement) -> str:
    return _text(statement, blocks=False, lists=False)


def _omitted(nodes: _Statement) -> Iterator[_JsNode]:
    """Yield the blocks and arrays whose contents the outline omits."""
    for node in nodes:
        yield from [node] if node.is_block or node.text == "[" else _omitted(node.children)


def _items(array: _JsNode) -> Counter[str]:
    return Counter(map(_text, _split_commas(array)))


def _split_commas(brackets: _JsNode) -> list[list[_JsNode]]:
    groups = groupby(brackets.children, key=lambda node: node.text == ",")
    return [list(nodes) for is_comma, nodes in groups if not is_comma]


def _describe(statement: _Statement, problem: str) -> str:
    text = re.sub(r" (?=[.,()\]])|(?<=[.(\[]) ", "", _text(statement, blocks=False))
    return f"{problem}: `{text[:100]}`"
