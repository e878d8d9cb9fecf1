"""Fill in the parts of the docs that are made from the code. Run it with `make docs`.

A page asks for a part with `<!-- generated: KIND ARGUMENT... -->`. Everything from there to
`<!-- end -->` is replaced.
"""

import inspect
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from cerebrum.cli.main import main
from cerebrum.errors import ErrorCode
from cerebrum.payloads import events
from cerebrum.spec.strict_model import field_descriptions

DOCS = Path(__file__).parent
_PART = re.compile(r"(<!-- generated: (\w+) ?(.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def render(page: str) -> str:
    """Return the page with each generated part up to date."""
    return _PART.sub(lambda part: f"{part[1]}{_KINDS[part[2]](*part[3].split())}\n{part[4]}", page)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.split()).replace("|", "\\|").removesuffix(".") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def _keys(path: str, inherited_from: str | None = None) -> str:
    """A model's keys, without those of a base class that has a table of its own."""
    model: type[BaseModel] = pkgutil.resolve_name(path)
    skipped = pkgutil.resolve_name(inherited_from).model_fields if inherited_from else {}
    rows, descriptions = [], field_descriptions(model)
    for name, field in model.model_fields.items():
        if name not in skipped and not (inherited_from and name == "kind"):
            if name not in descriptions:
                raise ValueError(f"{path}.{name} needs a docstring")
            rows.append((f"`{field.alias or name}`", _default(field), descriptions[name]))
    return _table(("Key", "Default", "Meaning"), rows)


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if field.is_required():
        return "required"
    if isinstance(value, BaseModel) or value in (None, "", [], {}):
        return ""
    if type(value) in (int, float):
        return f"{value:,}".removesuffix(".0")
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _events() -> str:
    rows = []
    for model in filter(inspect.isclass, vars(events).values()):
        if issubclass(model, events.EventData) and "type" in vars(model):
            fields = (info.serialization_alias or name for name, info in model.model_fields.items())
            rows.append((f"`{model.type}`", model.__doc__, ", ".join(f"`{f}`" for f in fields)))
    return _table(("Type", "When", "Fields of `data`"), rows)


def _codes() -> str:
    """The error codes, with the headings and causes that the enum's comments give them."""
    sections = []
    for heading, *lines in map(str.splitlines, inspect.getsource(ErrorCode).split("\n    # ")[1:]):
        members = (re.fullmatch(r" +(\w+) = auto\(\)  # (.+)", line) for line in lines if line)
        rows = [(f"`{ErrorCode[member[1]]}`", member[2]) for member in members]
        sections += [f"## {heading}", _table(("Code", "Cause"), rows)]
    return "\n\n".join(sections)


def _commands() -> str:
    return "\n\n".join(_command_sections(click.Context(main, info_name="cerebrum")))


def _command_sections(context: click.Context) -> Iterator[str]:
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            yield from _command_sections(click.Context(child, parent=context, info_name=name))
        return
    arguments = (piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
    yield f"## {context.command_path.removeprefix('cerebrum ')}"
    yield f"`{' '.join([context.command_path, *arguments])}`"
    yield inspect.cleandoc(command.help).replace("\b\n", "")
    options = [
        (f"`{option.get_help_record(context)[0]}`", _option_help(option, context))
        for option in command.params
        if isinstance(option, click.Option) and not option.hidden and "--json" not in option.opts
    ]
    if options:
        yield _table(("Option", "Meaning"), options)


def _option_help(option: click.Option, context: click.Context) -> str:
    extra = option.get_help_extra(context)
    default = f"Default: {extra['default']}." if "default" in extra else ""
    return f"{option.help or ''} {default} {'Required.' if option.required else ''}"


_KINDS = {"keys": _keys, "events": _events, "codes": _codes, "commands": _commands}

if __name__ == "__main__":
    for file in DOCS.rglob("*.md"):
        file.write_text(render(file.read_text()))
