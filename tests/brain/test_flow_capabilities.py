"""Scenarios with `anchors`, which are capabilities with no entry in the registry."""

import json

import pytest
from click.testing import CliRunner

from cerebrum import settings
from cerebrum.brain.registry import file_stamps, flows
from cerebrum.brain.registry.loader import CurrentRegistry, load_merged
from cerebrum.cli.main import main
from cerebrum.errors import InputError
from cerebrum.jobs.loader import check_id
from tests.support.brain import Brain
from tests.support.engine import unique

_POST = {"id": "send", "kind": "http", "connection": "crm", "method": "POST"}
_GATE = {"id": "ask", "kind": "human_approval"}
_ASKING = {"id": "sub", "kind": "scenario", "scenario": "asking"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CEREBRUM_HOME", str(tmp_path / "home"))
    for name in ("config", "scenarios"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(f"CEREBRUM_{name.upper()}_DIR", str(tmp_path / name))
    return tmp_path / "scenarios"


def write_flow(folder, name, file=None, **fields):
    flow = {"id": name, "version": "1.0.0", "levels": [{"id": "a"}], "anchors": [f"do {name}"]}
    (folder / f"{file or name}.yaml").write_text(json.dumps(flow | fields))


def merged_with(folder, *entries):
    if entries:
        text = json.dumps({"capabilities": entries})
        (folder.parent / "config" / "capabilities.yaml").write_text(text)
    return load_merged(settings.environment())


async def test_a_flow_counts_from_the_next_request_and_is_read_only_when_it_changes(
    folder, monkeypatch
):
    current = CurrentRegistry()
    assert "refund" not in (await current.read()).enabled
    inputs = {"type": "object", "required": ["order"]}
    write_flow(folder, "refund", description="Refund an order.", inputs=inputs)
    write_flow(folder, "plain", anchors=[])

    enabled = (await current.read()).enabled
    assert (enabled["refund"].description, enabled["refund"].arguments) == (
        "Refund an order.",
        inputs,
    )
    assert "quick_qa" in enabled and "plain" not in enabled

    write_flow(folder, "refund", anchors=["money back"])
    assert (await current.read()).enabled["refund"].anchors == ["money back"]

    monkeypatch.setattr(file_stamps, "_COARSEST_CLOCK_S", -1)  # Trust the files' times.
    registry = await current.read()
    with monkeypatch.context() as patch:
        patch.delattr(flows, "_find_flows")
        assert await current.read() is registry

    (folder / "refund.yaml").unlink()
    assert "refund" not in (await current.read()).enabled


async def test_a_broken_flow_is_a_warning(folder):
    write_flow(folder, "good")
    write_flow(folder, "typed", anchors="one")
    write_flow(folder, "schema", inputs={"type": "objec"})
    write_flow(folder, "twin", file="twin_a")
    write_flow(folder, "twin", file="twin_b")
    (folder / "cut.yaml").write_text("id: cut\nanchors: [")
    (folder / "dangling.yaml").symlink_to("nowhere")
    current = CurrentRegistry()

    enabled = (await current.read()).enabled

    assert {"good", "typed", "schema", "twin", "cut"} & set(enabled) == {"good"}
    assert [w.split()[2] for w in current.warnings] == [
        "cut.yaml",
        "schema.yaml",
        "twin_b.yaml",
        "typed.yaml",
    ]


def test_a_flow_takes_the_place_of_a_bundled_capability(folder):
    write_flow(folder, "quick_qa", description="Ours.")
    write_flow(folder, "job_status")

    enabled = merged_with(folder).registry.enabled

    assert (enabled["quick_qa"].description, enabled["quick_qa"].anchors[0]) == (
        "Ours.",
        "do quick_qa",
    )
    assert enabled["quick_qa"].patterns and len(enabled["quick_qa"].anchors) > 1
    assert enabled["job_status"].target.fields == {"scenario": "job_status"}


def test_an_entry_adjusts_merges_with_or_hides_a_flow(folder):
    for name in ("off", "adjusted", "merged", "hidden"):
        write_flow(folder, name)
    same = {"kind": "scenario", "scenario": "merged"}

    merged = merged_with(
        folder,
        {"id": "off", "enabled": False},
        {"id": "adjusted", "confirm": True, "anchors": ["more"]},
        {"id": "merged", "description": "Mine.", "anchors": ["more"], "target": same},
        {"id": "hidden", "description": "Mine.", "target": {"kind": "llm"}},
    )

    enabled = merged.registry.enabled
    assert set(enabled) == {"adjusted", "merged", "hidden"}
    assert (enabled["adjusted"].confirm, enabled["adjusted"].anchors) == (
        True,
        ["more", "do adjusted"],
    )
    assert (enabled["merged"].description, enabled["merged"].anchors) == (
        "Mine.",
        ["do merged", "more"],
    )
    assert (enabled["hidden"].target.kind, enabled["hidden"].anchors) == ("llm", [])
    assert "hides the flow" in merged.remarks[0]
    with pytest.raises(InputError, match="'target' is missing"):
        merged_with(folder, {"id": "off", "description": "No target."})


async def test_an_entry_that_adjusts_nothing_is_an_error(folder):
    write_flow(folder, "adjusted")
    with pytest.raises(InputError, match=r"(?s)'description' is missing.*'target' is missing"):
        merged_with(folder, {"id": "adjusted"})
    with pytest.raises(InputError, match=r"yaml:1.*'target' are missing.*Did you mean 'adjusted'"):
        merged_with(folder, {"id": "ajusted", "enabled": False})

    current = CurrentRegistry()
    assert "adjusted" in (await current.read()).enabled
    assert "no capability 'ajusted'" in current.warnings[0]


def test_a_file_that_only_adjusts_keeps_the_bundled_capabilities(folder):
    bundled = merged_with(folder).registry.enabled.keys()

    merged = merged_with(folder, {"id": "cancel_job", "enabled": False})

    assert bundled - merged.registry.enabled.keys() == {"cancel_job"}


@pytest.mark.parametrize(
    ("levels", "confirm"),
    [
        ([_POST], True),
        ([_POST | {"method": "GET"}], None),
        ([_GATE, _POST], None),
        ([_POST, _GATE], True),
        ([_GATE | {"when": "inputs.usd > 100"}, _POST], True),
        ([{"id": "both", "kind": "aggregator", "fan_out": [_GATE, _POST]}], True),
        ([{"id": "a", "escalate_to": "send"}, _GATE, _POST], True),
        ([_ASKING, _POST], None),
        ([_ASKING | {"when": "inputs.usd > 100"}, _POST], True),
        ([_ASKING | {"escalate_to": "send"}, _GATE, _POST], True),
        ([_ASKING | {"on_fail": "continue"}, _POST], True),
        ([{"id": "again", "kind": "scenario", "scenario": "flow"}], None),
        ([{"id": "sub", "kind": "scenario", "scenario": "inner"}], True),
        ([{"id": "a", "tools": ["wiki.*"]}], True),
        ([{"id": "a", "tools": ["wiki.edit", "web_search"], "approve_tools": ["wiki.*"]}], None),
    ],
)
def test_a_flow_that_writes_before_it_asks_anyone_is_confirmed(folder, levels, confirm):
    write_flow(folder, "inner", anchors=[], levels=[_POST])
    write_flow(folder, "asking", anchors=[], levels=[_GATE])
    write_flow(folder, "flow", levels=levels)

    assert merged_with(folder).registry.enabled["flow"].confirm is confirm


@pytest.mark.parametrize(("target", "confirm"), [("send", True), ("end", None)])
def test_a_flow_with_an_edge_round_its_gate_to_a_write_is_confirmed(folder, target, confirm):
    edges = [{"from": "a", "to": target, "when": "verdict == 'PASS'"}, {"from": "a", "to": "ask"}]
    write_flow(folder, "flow", levels=[{"id": "a"}, _GATE, _POST], edges=edges)

    assert merged_with(folder).registry.enabled["flow"].confirm is confirm


def test_validate_checks_the_anchors(folder):
    write_flow(folder, "flow", anchors=["a b", " ", "A  b", "pay {{ x }}"])

    problems = check_id("flow", folder).problems

    assert {(p.severity, p.message) for p in problems} == {
        ("error", "one of the anchors is empty"),
        ("warning", "the anchor 'A  b' is repeated"),
        ("warning", "an anchor is not a template"),
    }


def test_the_command_lists_flows_and_warns_of_those_that_cannot_work(folder, monkeypatch):
    write_flow(folder, "flow", anchors=["qa: is it paid"], edges=[{"from": "a", "to": "nowhere"}])

    def report():
        return json.loads(CliRunner().invoke(main, ["capabilities", "--json"]).stdout)

    listed = report()
    assert [row["id"] for row in listed["capabilities"] if row["source"] == "flow"] == ["flow"]
    assert "'quick_qa' shadows this anchor" in listed["warnings"][0]
    assert "unknown level 'nowhere'" in listed["warnings"][1]
    monkeypatch.delenv("CEREBRUM_SCENARIOS_DIR")
    monkeypatch.chdir(folder.parent)
    assert f"CEREBRUM_SCENARIOS_DIR={folder}" in report()["warnings"][0]


async def test_a_flow_runs_as_a_sub_job_with_its_inputs(engine):
    name = unique("flow")
    inputs = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    level = {"id": "a", "kind": "set", "values": {"twice": "{{ inputs.n * 2 }}"}}
    write_flow(engine.scenarios, name, inputs=inputs, levels=[level])
    with Brain(engine) as brain:
        entry = {"id": name, "patterns": [r"^double (?P<n>\d+)"]}
        brain.file.write_text(json.dumps({"capabilities": [entry]}))
        try:
            assert await brain.reply("double 21") == {"twice": 42}
        finally:
            (engine.scenarios / f"{name}.yaml").unlink()
