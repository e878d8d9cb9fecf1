"""Functions that build an input of size `n` in the current folder and pass it to the product."""

import io
import json
import os
from pathlib import Path

import pypdf
from PIL import Image

from cerebrum.activities.model_call import attachments
from cerebrum.brain.registry.loader import read_registry
from cerebrum.brain.targets import openfang
from cerebrum.cli.input_files import read_texts
from cerebrum.documents.tables.grid import ReadOptions
from cerebrum.documents.tables.reader import read_table
from cerebrum.documents.tables.writer import table_bytes
from cerebrum.errors import InputError
from cerebrum.evals.fixture import load
from cerebrum.experiments.design import ExperimentDesign, VariantSource, check_design
from cerebrum.jobs import schedules
from cerebrum.jobs.client import check_job_id
from cerebrum.jobs.loader import load_bundle_file
from cerebrum.jobs.planning import compile_plan, read_input
from cerebrum.jobs.redis_intake import _parse_submission
from cerebrum.knowledge.config import _read_width
from cerebrum.knowledge.ingest.documents import list_folder, read
from cerebrum.limits import MIB
from cerebrum.llm.config import load_config
from cerebrum.llm.file_parts import measure
from cerebrum.payloads.experiments import DataRow
from cerebrum.payloads.job import JobInput, Project
from cerebrum.policy import tasks
from cerebrum.policy.decisions import read_decision
from cerebrum.sandbox.shell import Shell
from cerebrum.settings import bundled_dir
from cerebrum.store.auth.tokens import check_names
from cerebrum.store.blobs import check_size
from cerebrum.tools.files.tools import _list_files, _read_file
from cerebrum.verifiers.project.tree import read_inside
from cerebrum.workspace.checkout import _check_size
from cerebrum.workspace.deploy_files import files_to_send
from cerebrum.workspace.projects import check_project
from cerebrum.workspace.tree_scan import TreeScan


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name).absolute()


def sparse(name, size):
    os.truncate(path := write(name, ""), size)
    return path


def scenario(level="", rest="", name="s", size=0):
    text = f"id: {name}\nversion: 1.0.0\nlevels: [{{id: a, {level}}}]\n{rest}\n#"
    return load_bundle_file(write(f"{name[:9]}.yaml", text.ljust(size)), None)


def prompt_file(text):
    write("prompts/p.md", text)
    return scenario("prompt_ref: p")


def condition(text):
    return scenario(rest=f"edges: [{{from: a, to: end, when: '{text}'}}]")


def nested(depth):
    return "[" * depth + "]" * depth


def yaml_values(n):
    # 16 are the scenario's own keys and values. Each alias stands for 100.
    hundreds, ones = divmod(n - 16 - 100, 100)
    return scenario(f"metadata: {{x: [&a [{'1,' * 99}], {'*a,' * hundreds}{'1,' * (ones + 2)}]}}")


def yaml_characters(n):
    # 33 are the scenario's own.
    times, rest = divmod(n - 33, MIB)
    return scenario(f"metadata: {{x: [&a {'x' * MIB}, {'*a, ' * (times - 1)}'{'x' * rest}']}}")


def levels(n):
    children = ",".join(f"{{id: l{at}}}" for at in range(n - 1))
    return scenario(f"kind: aggregator, fan_out: [{children}]")


def verifiers(n):
    return scenario(f"verifiers: [{','.join(f'{{name: lint, id: v{at}}}' for at in range(n))}]")


def sub_jobs(n):
    scenario(name="s0")
    for depth in range(n):
        scenario(f"kind: scenario, scenario: s{depth}", name=f"s{depth + 1}")


def decision(field):
    return lambda n: read_decision("answer", [json.dumps({field: "é" * n})])


def job_prompt(n):
    config, env = load_config(bundled_dir("config")), {"OPENAI_API_KEY": "unused"}
    return compile_plan(scenario(), JobInput(prompt="x" * n), config, env)


def pdf_pages(n):
    writer = pypdf.PdfWriter()
    for _ in range(n):
        writer.add_blank_page(100, 100)
    writer.write(file := io.BytesIO())
    measure("a.pdf", file.getvalue())


def tiff_pages(n):
    page = Image.new("1", (1, 1))
    page.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[page] * (n - 1))
    measure("a.tif", file.getvalue())


def pixels(n):
    """Only the header is read, so that of a small picture is given another width."""
    Image.new("1", (1, 1)).save(file := io.BytesIO(), "BMP")
    measure("a.bmp", file.getvalue()[:18] + n.to_bytes(4, "little") + file.getvalue()[22:])


def attached_files(n):
    attachments._keys("files", ["a.pdf"] * n)


def table_rows(n):
    read_table("a.csv", b"a\n" + b"1\n" * n, ReadOptions())


def table_cells(n):
    rows, rest = divmod(n, 100)
    read_table("a.csv", (b"x" + b",x" * 99 + b"\n") * rows + b"x" * rest, ReadOptions())


def xlsx_cell(n):
    table_bytes("a.xlsx", [{"a": "x" * n}])


def stored_value(n):
    check_size(n)


def job_id(n):
    check_job_id("é" * n)


def job_tenant(n):
    read_input([json.dumps({"prompt": "", "tenant": "é" * n})])


def queued_job(n):
    _parse_submission(b'{"prompt": "hello"}'.ljust(n))


def token_role(n):
    check_names("tenant", ["é" * n], "ana")


def project_name(n):
    check_project(Project(name="é" * n))


def schedule_id(n):
    schedules.check_schedule(
        "a" * n, schedules.ScheduleTiming(cron="* * * * *", time_zone="UTC", catch_up=60)
    )


def json_lines(n):
    assert read_texts(io.BytesIO(b'{"text": "hello"}'.ljust(n))) == ["hello"]


def fixture(n):
    sample = min(bundled_dir("scenarios").glob("quick_qa/golden/*.json"))
    Path("fixture.json").write_bytes(sample.read_bytes().ljust(n))
    load(Path("fixture.json"))


def hub_file(n):
    line = "Refunds are paid within a week.\n"
    path = write("hub/notes.txt", (line * (n // len(line) + 1))[:n])
    for remark in list_folder(str(path.parent)).unreadable:
        raise InputError("skipped", remark.reason)
    read(str(path), None)


def dimensions(n):
    assert _read_width({"EMBED_DIMENSIONS": str(n)}) == n


def registry(entry):
    whole = {"id": "a", "description": "A", "target": {"kind": "llm"}} | entry
    read_registry(write("capabilities.yaml", json.dumps({"capabilities": [whole]})))


def handoff(n):
    agent = openfang.OpenFangSpec(
        url="${UNUSED}", agent="a", handoff={"limits": {}, "acceptance_criteria": ["Done"]}
    )
    framing = len(openfang.build_handoff(agent, {}, "x").message) - 1
    openfang.build_handoff(agent, {}, "x" * (n - framing))


def plan_steps(n):
    steps = tasks.read_tasks([{"id": f"s{at}", "capability": "c"} for at in range(n)])
    for problem in tasks.problems(steps, ["c"]):
        raise InputError("invalid_plan", problem)


async def command(n):
    ran = await Shell(Path.cwd(), sandboxed=False).run(["true", "x" * (n - len("true"))])
    if ran.status != 0:
        raise InputError("not_run", ran.output)


def file_to_read(n):
    _read_file(write("big.txt", "x" * n), "big.txt", {})


def file_to_verify(n):
    read_inside(Path.cwd(), sparse("big.txt", n).name)


def deployment(sizes):
    for at, size in enumerate(sizes):
        sparse(f"site/{at}.html", size)
    assert len(files_to_send(Path("site"))) == len(sizes)


def workspace(sizes, ignored=False):
    """Check a fake survey, as the real files would take gigabytes."""
    files = {f"data/{at}": size for at, size in enumerate(sizes)}
    _check_size(TreeScan(files), set(files) if ignored else set(), {})


def listed_files(n):
    for at in range(n):
        write(f"many/{at}", "")
    *lines, last = _list_files(Path("many"), "many", {}).split("\n")
    assert len(lines) >= n - 1
    if last.startswith("["):
        raise InputError("cut", last)


def experiment(variants=1, repeat=1):
    bundle = scenario()
    sources = [VariantSource(str(n), bundle) for n in range(variants)]
    design = ExperimentDesign(bundle, sources, [DataRow(expected="x")], 1, repeat)
    check_design(design, load_config(bundled_dir("config")), {})
