"""The limits past which input is refused.

A row's figure is written out and not imported, so that it checks the code against the docs.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from cerebrum.cli.job_files import find_files
from cerebrum.limits import KIB, MIB
from cerebrum.spec.templates import renderer
from cerebrum.util.values import clean
from tests.limits import attempts as use


class Limit(NamedTuple):
    edge: int
    attempt: Callable[[int], object]
    error: str
    """Words that name the limit, in the error for one more than `edge`."""
    documented: tuple[str, str] | None = None
    """The page that gives the figure, and its words there."""
    slow: bool = False


def _in_scenarios(words):
    return "scenarios", f"| {words}"


_FILE = _in_scenarios("A scenario or prompt file | 4 MiB")
_NESTING = _in_scenarios("Nesting, in YAML or a condition | 64")
_YAML = _in_scenarios("YAML with its aliases expanded | 200,000 values, or 16,777,216")
_PROMPT = _in_scenarios("A prompt | 16 MiB")
_VALUE = _in_scenarios("Any other value | 64 MiB")
_DECISION = _in_scenarios("The text of a decision | 16,000")
_DEPLOYMENT = "tool-sources", "7 MiB in 15,000 files"
_ALL_FILES = "workspaces", "2 GiB each"

LIMITS = {
    "scenario file": Limit(4 * MIB, lambda n: use.scenario(size=n), "limit of 4 MiB", _FILE),
    "prompt file": Limit(4 * MIB, lambda n: use.prompt_file("x" * n), "limit of 4 MiB", _FILE),
    "YAML nesting": Limit(
        64, lambda n: use.scenario(f"metadata: {{x: {use.nested(n - 4)}}}"), "limit of 64", _NESTING
    ),
    "YAML values": Limit(200_000, use.yaml_values, "200,000 values", _YAML),
    "YAML characters": Limit(16 * MIB, use.yaml_characters, "16,777,216 characters", _YAML),
    "levels": Limit(
        1_000, use.levels, "limit of 1,000", _in_scenarios("Levels, children included | 1,000")
    ),
    "verifiers": Limit(
        50, use.verifiers, "limit of 50", _in_scenarios("Verifiers on a level | 50")
    ),
    "id": Limit(
        200, lambda n: use.scenario(name="a" * n), "200 characters", _in_scenarios("An id | 200")
    ),
    "condition": Limit(
        4_000,
        lambda n: use.condition("true".ljust(n)),
        "limit of 4,000",
        _in_scenarios("A condition | 4,000"),
    ),
    "condition nesting": Limit(
        64, lambda n: use.condition(f"{'(' * n}true{')' * n}"), "limit of 64", _NESTING
    ),
    "sub-jobs": Limit(2, use.sub_jobs, "more than 2 deep", _in_scenarios("Depth of sub-jobs | 2")),
    "retries": Limit(3, lambda n: use.scenario(f"max_retries: {n}"), "equal to 3"),
    "timeout": Limit(
        315_360_000,
        lambda n: use.scenario(f"timeout_s: {n}"),
        "315360000",
        _in_scenarios("A timeout or duration | 10 years"),
    ),
    "template tags": Limit(
        100_000,
        lambda n: use.prompt_file("{{ prompt }}" * 99 + "{{ prompt".ljust(n - 1_190) + "}}"),
        "limit of 100,000",
    ),
    "template tags, all in use": Limit(
        10_000, lambda n: use.prompt_file("{{prompt}} and " * n), "limit of 100,000", slow=True
    ),
    "template range": Limit(
        100_000, lambda n: renderer.render("{{ range(n) | sum }}", {"n": n}), "100,000"
    ),
    "template value": Limit(
        64 * MIB, lambda n: renderer.render("{{ ('x' * n)[0] }}", {"n": n}), "64 MiB", _VALUE
    ),
    "rendered prompt": Limit(
        16 * MIB, lambda n: renderer.render("{{ 'x' * n }}", {"n": n}), "16 MiB", _PROMPT
    ),
    "schema pattern": Limit(
        20_000, lambda n: use.scenario(f"output_schema: {{pattern: 'a{{{n}}}'}}"), "20,000"
    ),
    "verifier pattern": Limit(
        20_000,
        lambda n: use.scenario(f"verifiers: [{{name: regex, params: {{pattern: 'a{{{n}}}'}}}}]"),
        "20,000",
    ),
    "value nesting": Limit(64, lambda n: clean(json.loads(use.nested(n))), "more than 64 deep"),
    "a job's file": Limit(
        100 * MIB,
        lambda n: find_files([str(use.sparse("a.pdf", n))]),
        "limit of 100 MiB",
        ("files", "| One file | 100 MiB"),
    ),
    "a job's files": Limit(
        10_000,
        lambda n: find_files([str(use.write("a.pdf", ""))] * n),
        "limit of 10,000",
        ("files", "| Files of one job | 10,000"),
    ),
    "PDF pages": Limit(
        2_000, use.pdf_pages, "limit of 2,000", ("tables", "| A PDF | 2,000 pages"), slow=True
    ),
    "TIFF pages": Limit(
        2_000, use.tiff_pages, "2,000 pages", ("attachments", "TIFF over 2,000 pages"), slow=True
    ),
    "pixels": Limit(
        250_000_000, use.pixels, "250,000,000 pixels", ("attachments", "250,000,000 pixels")
    ),
    "attached files": Limit(
        1_000, use.attached_files, "limit is 1,000", ("attachments", "over 1,000 files")
    ),
    "table rows": Limit(
        1_048_576, use.table_rows, "1,048,576 rows", ("tables", "1,048,576 rows"), slow=True
    ),
    "table cells": Limit(
        12_000_000, use.table_cells, "12,000,000 cells", ("tables", "12,000,000 cells"), slow=True
    ),
    "XLSX cell": Limit(32_767, use.xlsx_cell, "limit of 32,767", ("tables", "32,767 characters")),
    "stored value": Limit(64 * MIB, use.stored_value, "67,108,864", _VALUE),
    "decision text": Limit(16_000, use.decision("text"), "16000 characters", _DECISION),
    "decision comment": Limit(16_000, use.decision("comment"), "16000 characters", _DECISION),
    "decider's name": Limit(200, use.decision("by"), "200 characters"),
    "job prompt": Limit(16 * MIB, use.job_prompt, "16,777,216", _PROMPT),
    "job id": Limit(200, use.job_id, "200 printable"),
    "tenant": Limit(200, use.job_tenant, "200 characters"),
    "queued job": Limit(64 * MIB, use.queued_job, "67,108,864", ("api", "over 64 MiB")),
    "token role": Limit(200, use.token_role, "200 characters"),
    "project name": Limit(200, use.project_name, "200 characters"),
    "schedule id": Limit(150, use.schedule_id, "150", ("schedules", "up to 150")),
    "JSON Lines": Limit(64 * MIB, use.json_lines, "67,108,864"),
    "fixture": Limit(32 * MIB, use.fixture, "limit of 32 MiB", ("evals", "32 MiB")),
    "hub file": Limit(
        64 * MIB, use.hub_file, "limit of 64 MiB", ("knowledge", "64 MiB"), slow=True
    ),
    "dimensions": Limit(65_536, use.dimensions, "65536"),
    "capability id": Limit(200, lambda n: use.registry({"id": "a" * n}), "200 characters"),
    "capability pattern": Limit(4_000, lambda n: use.registry({"patterns": ["a" * n]}), "4,000"),
    "horizon": Limit(
        1_000,
        lambda n: use.registry({"target": {"kind": "forecast", "horizon": n}}),
        "1000",
        ("brain", "up to 1,000"),
    ),
    "handoff": Limit(64 * KIB, use.handoff, "64 KiB", ("brain", "64 KiB")),
    "plan steps": Limit(20, use.plan_steps, "limit is 20", ("brain", "up to 20 steps")),
    "command": Limit(120 * KIB, use.command, "120 KiB", ("sandbox", "120 KiB")),
    "file to read": Limit(16 * MIB, use.file_to_read, "limit of 16 MiB", ("workspaces", "16 MiB")),
    "listed files": Limit(1_000, use.listed_files, "Only the 1,000", ("workspaces", "1,000 files")),
    "file to verify": Limit(64 * MIB, use.file_to_verify, "64 MiB", ("verifiers", "64 MiB")),
    "deployed bytes": Limit(7 * MIB, lambda n: use.deployment([n]), "7 MiB", _DEPLOYMENT),
    "deployed files": Limit(
        15_000, lambda n: use.deployment([1] * n), "15,000 files", _DEPLOYMENT, slow=True
    ),
    "tracked file": Limit(
        100 * MIB, lambda n: use.workspace([n]), "100 MiB", ("workspaces", "100 MiB")
    ),
    "variants": Limit(100, use.experiment, "limit is 100", ("experiments", "100 variants")),
    "trials": Limit(
        1_000_000,
        lambda n: use.experiment(repeat=n),
        "limit is 1,000,000",
        ("experiments", "1,000,000 jobs"),
    ),
    "tracked files": Limit(
        2048 * MIB, lambda n: use.workspace([MIB] * (n // MIB) + [n % MIB]), "2,048 MiB", _ALL_FILES
    ),
    "ignored files": Limit(
        2048 * MIB, lambda n: use.workspace([n], ignored=True), "2,048 MiB", _ALL_FILES
    ),
    "workspace files": Limit(
        500_000, lambda n: use.workspace([1] * n), "500,000", ("workspaces", "500,000"), slow=True
    ),
}

# Far past a limit, or within them all and wrong: each once took minutes or gigabytes.
FLOODS = {
    "tags": (lambda: use.prompt_file("{{ inputs.a }}\n" * 270_000), "limit of 100,000"),
    "repeats": (lambda: use.scenario(rest="inputs: {pattern: '((a{999}){999}){999}'}"), "20,000"),
    "levels": (lambda: use.levels(20_000), "limit of 1,000"),
    "unknown names": (
        lambda: use.prompt_file("".join(f"{{{{n{n}}}}}{'.' * 1_000}" for n in range(2_000))),
        "'n0'",
    ),
    "unknown levels": (
        lambda: use.scenario(
            "}, "
            + "}, ".join(f"{{id: level_number_{n}, escalate_to: level_{n}" for n in range(999))
        ),
        "unknown level 'level_0'",
    ),
}
