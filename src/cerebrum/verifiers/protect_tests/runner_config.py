"""Extracts the settings of test runners from configuration files."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection
from typing import Any

PYTEST_FILES = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg", "setup.py"),
)
_NODE_FILES = re.compile(
    r"package\.json|\.npmrc|\.yarnrc(?:\.yml)?|\.mocharc.*|mocha\.opts|\.taprc|node\.config\.json"
    r"|(?:jest|vitest|vite|ava|karma)[.-](?:[\w.-]+\.)?(?:config|conf|workspace|setup)\.\w+"
    r"|setupTests\.\w+"
)
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "vitest", "c8", "nyc")
_RUNNERS = re.compile(r"jest|vitest|mocha|chai|ava|tape?|expect|node|npm")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_NPM_OPTIONS = re.compile(r"^.*(?:script|shell|node.?options|workspace|present|yarn.?path).*", re.M)

Settings = dict[str, Any]


def language_of(name: str) -> str | None:
    """Return the language whose test runner reads a file of this name, if any."""
    return "python" if name in PYTEST_FILES else "node" if _NODE_FILES.fullmatch(name) else None


def read(name: str, text: str | None) -> Settings:
    """Return only the settings that affect how tests run, so not versions or dependencies."""
    if text is None:
        return {}
    try:
        return _pytest_settings(name, text) if name in PYTEST_FILES else _node_settings(name, text)
    except (ValueError, RecursionError, AttributeError, TypeError, configparser.Error):
        return {"its unreadable content": text}


def differences(before: Settings, after: Settings, new_tests: Collection[str]) -> list[str]:
    """Return the keys that differ, except scripts that only gain the paths of new test files."""
    keys = sorted(before.keys() | after.keys())
    return [key for key in keys if _differs(key, before.get(key), after.get(key), new_tests)]


def _differs(key: str, before: Any, after: Any, new_tests: Collection[str]) -> bool:
    if before == after:
        return False
    for path in new_tests if key.startswith("scripts.") else ():
        added = rf" +(?:&& +node +(?:--test +)?)?(?:\./)?{re.escape(path)}(?!\S)"
        after = re.sub(added, "", after or "")
    return bool(before != after)


def _pytest_settings(name: str, text: str) -> Settings:
    values: Settings = {}
    if name.endswith(".toml"):
        data = tomllib.loads(text)
        table = (data.get("tool", {}) if name == "pyproject.toml" else data).get("pytest", {})
        values = {**table, **table.get("ini_options", {})}
    elif name != "setup.py":
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        for section in filter(parser.has_section, ("pytest", "tool:pytest")):
            values |= {key: value.split() for key, value in parser.items(section)}
        values["the commands of tox"] = parser.get("testenv", "commands", fallback=None)
    values["pytest plugins"] = re.findall(r"pytest11.*\n?.*", text) or None
    # Registering a marker selects nothing, and new tests may need one.
    harmless = ("markers", "ini_options")
    return {
        key: value for key, value in values.items() if key not in harmless and value is not None
    }


def _node_settings(name: str, text: str) -> Settings:
    if name.startswith((".npmrc", ".yarnrc")):
        return {line.strip(): True for line in _NPM_OPTIONS.findall(text.lower())}
    if name.startswith("vite."):  # Vitest reads its `test` key, and resolves imports with it.
        blocks = re.findall(r"(?ms)^([ \t]*)(test|alias)\b(:[^\n]*[{[]\n.*?^\1[}\]]|[^\n]*)", text)
        inline = re.findall(r"[{,] *test *:.*", text)
        return {key: body.split() for _, key, body in blocks} | ({"test": inline} if inline else {})
    if name != "package.json":
        return {"its content": text.split()}
    data = json.loads(text)
    values = {key: data[key] for key in _PACKAGE_KEYS if key in data}
    for key in ("dependencies", "devDependencies", "overrides", "resolutions"):
        for package, source in (data.get(key) or {}).items():
            if _RUNNERS.fullmatch(package) and re.search("[:/]", str(source)):
                values[f"the source of {package}"] = source
    scripts = data.get("scripts") or {}
    values |= {f"scripts.{each}": scripts[each] for each in _test_scripts(scripts)}
    for each in _INSTALL_SCRIPTS:
        if re.search("node_modules|test", scripts.get(each, "")):
            values[f"scripts.{each}"] = scripts[each]
    return values


def _test_scripts(scripts: dict[str, str]) -> set[str]:
    """Return `test`, and the scripts that it starts."""
    names: set[str] = set()
    pending = ["test"]
    while pending:
        name = pending.pop()
        for each in {name, f"pre{name}", f"post{name}"} & scripts.keys() - names:
            names.add(each)
            if re.search(r"\b(?:p?npm|yarn|run-[sp])\b", scripts[each]):
                for word in re.findall(r"[\w:*-]+", scripts[each].replace("npm:", "")):
                    pattern = re.escape(word).replace(r"\*", ".*")
                    pending += [other for other in scripts if re.fullmatch(pattern, other)]
    return names
