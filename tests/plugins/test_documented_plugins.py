import re

from cerebrum import Child, Subject
from cerebrum.plugins.runner import run_aggregator, run_prompt_builder, run_verifier
from tests.support.docs import page
from tests.support.plugins import write_plugins

PAGE = page("plugins")


async def test_every_example_loads_and_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(blocks) == 4, "run the new example below"
    plugins = write_plugins(tmp_path, **{f"example{n}": block for n, block in enumerate(blocks)})
    assert plugins.errors == []

    subject = Subject("Sorry, no can do", params={"limit": 2})
    assert not (await run_verifier(plugins, "no_apology", subject, 30)).passed
    assert (await run_verifier(plugins, "max_words", subject, 30)).message == "Cut 2 words."
    assert plugins.verifiers["max_words"].check_params({})
    children = [Child("a", output="x"), Child("b", output="xx"), Child("c", error={"code": "x"})]
    assert await run_aggregator(plugins, "longest", children, {}, 30) == "xx"
    names = {"prompt": "tides", "inputs": {}}
    assert await run_prompt_builder(plugins, "brief", names, 30) == "Explain to a child: tides"
    assert plugins.tools["word_count"](text="a b") == 2
