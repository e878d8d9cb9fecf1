"""Loads semgrep rules: the bundled ones and the user's."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.yaml.models import load_model
from cerebrum.util.text import clip
from cerebrum.verifiers.scanners.scanning import RULES

_MAX_MESSAGE_CHARS = 300


class _SemgrepRule(BaseModel, extra="allow"):
    id: str
    message: str


class _SemgrepRuleFile(BaseModel):
    rules: list[_SemgrepRule] = Field(min_length=1)


def stage_rules(paths: str | list[str] | None, folder: Path) -> dict[str, str]:
    """Copy every rule file into the folder, and return each rule's message by its id.

    The messages are read here because semgrep fills matched code into those that it reports.
    """
    folder.mkdir()
    messages: dict[str, str] = {}
    for number, file in enumerate([*_rule_files(RULES), *_user_rule_files(paths)]):
        loaded = load_model(file, _SemgrepRuleFile, ErrorCode.INVALID_RULES)
        for rule in loaded.rules:
            messages[rule.id] = clip(" ".join(rule.message.split()), _MAX_MESSAGE_CHARS)
        # Rewritten as JSON, because semgrep's native program does not follow every YAML alias.
        text = json.dumps(loaded.model_dump(), ensure_ascii=False)
        (folder / f"{number}.yaml").write_text(text, encoding="utf-8")
    return messages


def _user_rule_files(paths: str | list[str] | None) -> Iterator[Path]:
    env = settings.environment()
    base = settings.scenarios_dir(env) or settings.config_dir(env)
    if paths is None:
        listed = env.get("SEMGREP_RULES", "")
        paths = [listed] if listed and (base / listed).exists() else listed.split()
    for name in [paths] if isinstance(paths, str) else paths:
        path = base / Path(name).expanduser()
        if not (files := [path] if path.is_file() else _rule_files(path)):
            raise InputError(
                ErrorCode.INVALID_RULES,
                f"There are no semgrep rules at {path}. Name a YAML file or a folder of them on "
                "the worker's machine. Rules in semgrep's registry must be saved to a file first.",
            )
        yield from files


def _rule_files(folder: Path) -> list[Path]:
    def is_rule_file(file: Path) -> bool:
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        return file.suffix in (".yaml", ".yml") and not hidden and not file.stem.endswith(".test")

    return sorted(filter(is_rule_file, folder.rglob("*")))
