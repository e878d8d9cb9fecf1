import asyncio
import subprocess
import sys
import threading

import pytest

from cerebrum import Child, Subject, VerifierResult, limits
from cerebrum.errors import CerebrumError
from cerebrum.plugins.loader import Plugins
from cerebrum.plugins.runner import run_aggregator, run_prompt_builder, run_verifier
from tests.support.plugins import write_plugins


async def verify(folder, body, define="def"):
    source = (
        "import asyncio, json, sys; from cerebrum import *\n"
        f"@register_verifier('mine')\n{define} check(subject):\n    {body}\n"
    )
    return await run_verifier(write_plugins(folder, mine=source), "mine", Subject("text"), 30)


@pytest.mark.parametrize("define", ["def", "async def"])
@pytest.mark.parametrize(
    ("result", "passed", "score"),
    [("True", True, 1), ("False", False, 0), ("VerifierResult(passed=True, score=0)", True, 0)],
)
async def test_a_result_gets_a_default_score(tmp_path, define, result, passed, score):
    judged = await verify(tmp_path, f"return {result}", define)
    assert judged == VerifierResult(passed=passed, score=score)


@pytest.mark.parametrize("define", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("json.loads('')", "mine.py:4) raised json.decoder.JSONDecodeError"),
        ("sys.exit(0)", "mine.py:4) raised SystemExit"),
        ("raise TimeoutError('its own')", "mine.py:4) raised TimeoutError: its own"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("next(iter([]))", "StopIteration"),
        ("pass", "mine.py:2) returned None"),
        ("return 'PASS'", "returned 'PASS'"),
        ("return 1", "returned 1"),
        ("return VerifierResult(passed='no')", "valid boolean"),
        ("return VerifierResult(passed=True, score=7)", "score"),
        ("return VerifierResult(passed=True, score=float('nan'))", "score"),
        ("return VerifierResult(passed=True, findings=[{1}])", "type set"),
    ],
)
async def test_a_faulty_verifier_is_an_error_and_never_a_pass(tmp_path, define, body, said):
    with pytest.raises(CerebrumError) as caught:
        await verify(tmp_path, body, define)
    assert caught.value.code == "plugin_error"
    assert "verifier 'mine'" in caught.value.message
    assert said in caught.value.message


async def test_a_result_is_bounded_and_storable(tmp_path):
    body = "return VerifierResult(passed=False, message='\\0' * 10**6, findings=['x' * 9999] * 999)"
    result = await verify(tmp_path, body)
    assert result.message.startswith("\ufffd") and len(result.message) < 8_100
    assert result.findings[-1] == "and 799 more"
    assert len(result.findings[0]) < 4_100


async def test_an_unknown_plugin_mentions_the_files_that_failed(tmp_path):
    plugins = write_plugins(tmp_path, broken="1 / 0")
    with pytest.raises(CerebrumError, match=r"'mine'.*schema.*broken\.py:1") as caught:
        await run_verifier(plugins, "mine", Subject(""), 30)
    assert caught.value.code == "plugin_error"


async def test_a_plugin_changes_only_its_own_copy():
    def spoil(children, params):
        children[0].output.append(2)
        params["seen"].append(2)
        return tuple(children[0].output)

    child, params = Child("a", output=[1]), {"seen": []}
    assert await run_aggregator(Plugins(aggregators={"a": spoil}), "a", [child], params, 30) == [
        1,
        2,
    ]
    assert (child.output, params) == ([1], {"seen": []})


async def build(builder, timeout_s=30):
    names = {"prompt": "{{ 7*7 }}", "inputs": {"topic": "x"}}
    return await run_prompt_builder(Plugins(prompt_builders={"b": builder}), "b", names, timeout_s)


async def test_a_built_prompt_is_used_as_it_is():
    assert await build(lambda names: names["prompt"] + names.inputs.topic) == "{{ 7*7 }}x"
    with pytest.raises(CerebrumError, match="must return a string"):
        await build(lambda names: None)
    with pytest.raises(CerebrumError) as caught:
        await build(lambda names: "a" * (limits.MAX_PROMPT_BYTES + 1))
    assert caught.value.code == "limit_exceeded"


async def test_a_blocking_plugin_times_out_while_the_loop_goes_on():
    release = threading.Event()
    with pytest.raises(CerebrumError, match=r"'b'.*test_runner\.py.*timed out"):
        await build(lambda names: release.wait(), timeout_s=0.05)
    release.set()


async def test_an_async_plugin_is_cancelled_with_its_caller():
    started, stopped = threading.Event(), threading.Event()

    async def wait(names):
        started.set()
        try:
            await asyncio.sleep(600)
        finally:
            stopped.set()

    call = asyncio.create_task(build(wait))
    assert await asyncio.to_thread(started.wait, 30)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await asyncio.to_thread(stopped.wait, 30)


def test_stuck_plugins_let_the_process_exit():
    code = """
import asyncio, time
from cerebrum.plugins.runner import run_prompt_builder
from cerebrum.plugins.loader import Plugins
stuck = {"a": lambda _: time.sleep(600), "b": lambda _: asyncio.to_thread(time.sleep, 600)}
for name in stuck:
    try:
        asyncio.run(run_prompt_builder(Plugins(prompt_builders=stuck), name, {}, 0.2))
    except Exception as error:
        print(error.code)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["plugin_error"] * 2, "")
