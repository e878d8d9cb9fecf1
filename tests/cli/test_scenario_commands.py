import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from cerebrum.cli.main import main
from cerebrum.settings import bundled_dir
from cerebrum.spec.yaml.reader import read_yaml

HEAD = "id: s\nversion: 1.0.0\n"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CEREBRUM_SCENARIOS_DIR", str(tmp_path))


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_the_starter_and_the_bundled_scenarios_have_no_problems():
    assert "cerebrum run 'my flows/hello.yaml'" in run("init", "my flows")
    report = json.loads(run("validate", "my flows", str(bundled_dir("scenarios")), "--json"))
    assert report["problems"] == []
    assert len(report["files"]) >= 3


def test_init_never_overwrites():
    Path("hello.yaml").write_text("mine")
    assert json.loads(run("init", ".", "--json"))["kept"] == ["hello.yaml"]
    assert Path("hello.yaml").read_text() == "mine"
    run("init", "hello.yaml", status=2)


def test_validate_reports_every_target_and_fails_only_on_errors():
    Path("s.yaml").write_text(HEAD + "levels: [{id: a, kind: verify}]")
    assert "s.yaml:3: warning: " in run("validate", "s.yaml", "quick_qa")
    Path("t.yml").write_text(HEAD + "levels: []")
    text = run("validate", "gone.yaml", "nope", ".", status=2)
    for words in ("no such file", "unknown scenario", "t.yml:3: levels is empty", "also used by"):
        assert words in text


def test_validating_an_empty_folder_is_no_pass():
    assert "no .yaml" in run("validate", status=2)


def test_scenarios_lists_broken_ones_too():
    Path("s.yaml").write_text(HEAD)
    valid = {row["id"]: row["valid"] for row in json.loads(run("scenarios", "--json"))}
    assert (valid["quick_qa"], valid["s"]) == (True, False)
    assert "cerebrum validate s" in run("scenarios")


def test_graph_escapes_user_text():
    Path("s.yaml").write_text(
        HEAD + "levels: [{id: subgraph}, {id: b, kind: human_approval}]\n"
        "edges:\n- from: subgraph\n  to: b\n  when: output == '\"|<b>' || false\n"
    )
    assert run("graph", "s.yaml").splitlines() == [
        "flowchart TD",
        '    n0["subgraph"]',
        '    n1{{"b"}}',
        '    n2(["end"])',
        "    n0 -->|\"output == '#34;#124;#60;b#62;' #124;#124; false\"| n1",
        "    n1 --> n2",
    ]


def test_the_schema_accepts_scenarios_refuses_typos_and_describes_every_field():
    schema = json.loads(run("schema"))
    for path in bundled_dir("scenarios").glob("*.yaml"):
        data = read_yaml(path.read_bytes(), "f").data
        jsonschema.validate(data, schema)
    data["levels"][0]["max_retires"] = 1
    assert not jsonschema.Draft202012Validator(schema).is_valid(data)
    for model in (schema, *schema["$defs"].values()):
        assert all("description" in field for field in model["properties"].values())


def test_authoring_imports_no_service_client():
    code = (
        "import sys; from cerebrum.cli.main import main\n"
        "main(['scenarios'], standalone_mode=False); print(*sys.modules)"
    )
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "quick_qa" in words
    assert not words & {"temporalio", "psycopg", "redis", "openai", "anthropic"}


def test_validate_with_no_argument_checks_what_init_wrote(monkeypatch):
    monkeypatch.delenv("CEREBRUM_SCENARIOS_DIR")
    Path("docker-compose.yml").write_text("services: {}")
    run("init")

    assert run("validate") == "scenarios/hello.yaml: ok\n"
