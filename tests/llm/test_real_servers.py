"""Whole jobs through a real llama.cpp server, and through a real LiteLLM proxy."""

import pytest
import yaml

from tests.support import real_servers
from tests.support.engine import KEY, model
from tests.support.provider import Answer

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CONTEXT_TOKENS = 4096
# ChatML with Hermes tool calls. The model was not trained on tools, so an example comes first.
TEMPLATE = """\
{%- if tools -%}
<|im_start|>system
You have these tools:
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}<|im_end|>
<|im_start|>user
Save the word apple in the file fruit.txt.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "write_file", "arguments": {"path": "fruit.txt", "content": "apple"}}
</tool_call><|im_end|>
<|im_start|>user
<tool_response>
Wrote fruit.txt.
</tool_response><|im_end|>
<|im_start|>assistant
I saved it.<|im_end|>
{% endif -%}
{%- for message in messages -%}
{%- if message.role == "tool" -%}
<|im_start|>user
<tool_response>
{{ message.content }}
</tool_response><|im_end|>
{% else -%}
<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] -%}
<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor -%}
<|im_end|>
{% endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
<|im_start|>assistant
{% endif -%}
"""
TOOL_LOOP = "levels: [{id: work, tools: [write_file], max_turns: 3, max_output_tokens: 200}]"
SCHEMA_LEVEL = """
levels:
  - id: ask
    max_output_tokens: 200
    output_schema:
      type: object
      properties: {city: {type: string}}
      required: [city]
      additionalProperties: false
"""
SAVE = "Save the word Paris in the file city.txt."
ASK = "What is the capital of France?"


def use(engine, api, url, name, entry=None, **provider):
    provider |= {"api": api, "base_url": url, "api_key_env": "ACME_KEY"}
    catalog = {"providers": {"real": provider}, "models": [model(f"real:{name}", **entry or {})]}
    (engine.config / "model_catalog.yaml").write_text(yaml.safe_dump(catalog))


def assert_usage_was_reported(job, calls):
    assert [charge["estimated"] for charge in job.data("budget_consumed")] == [False] * calls


@pytest.fixture(scope="module")
async def llama_cpp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    gguf = await real_servers.gguf_of("HuggingFaceTB/SmolLM2-360M-Instruct", folder)
    (folder / "template.jinja").write_text(TEMPLATE)
    binary = await real_servers.install_llama_cpp()
    with real_servers.llama_cpp(binary, gguf, folder / "template.jinja", CONTEXT_TOKENS) as url:
        yield url


@pytest.fixture
def on_llama_cpp(engine, llama_cpp):
    use(engine, "openai_chat", f"{llama_cpp}/v1", "small", extra_body={"temperature": 0})
    return engine


async def test_a_tool_loop_on_llama_cpp(on_llama_cpp):
    job = await on_llama_cpp.run(TOOL_LOOP, SAVE)

    assert job.output
    assert await job.files() == {"city.txt": "Paris"}
    assert_usage_was_reported(job, calls=2)


async def test_a_schema_level_on_llama_cpp(on_llama_cpp):
    job = await on_llama_cpp.run(SCHEMA_LEVEL, ASK)

    assert list(job.output) == ["city"] and "Paris" in job.output["city"]
    assert_usage_was_reported(job, calls=1)


async def test_llama_cpp_refuses_a_long_prompt_at_no_cost(on_llama_cpp):
    job = await on_llama_cpp.run("levels: [{id: a}]", "one two three " * CONTEXT_TOKENS)

    assert (job.code, job.result["cost_usd"]) == ("context_overflow", 0)


@pytest.fixture(scope="module")
def litellm(shared_engine, tmp_path_factory):
    """A proxy in front of the scripted provider, which it reaches over two protocols."""
    url = shared_engine.provider.url
    upstreams = {
        "via-chat": {"model": "hosted_vllm/small", "api_base": f"{url}/v1", "api_key": "none"},
        "via-messages": {
            "model": "anthropic/claude-haiku-4-5",
            "api_base": url,
            "api_key": "none",
        },
    }
    with real_servers.litellm(tmp_path_factory.mktemp("litellm"), KEY, upstreams) as url:
        yield url


@pytest.fixture(
    params=[
        (api, upstream)
        for api in ("openai_chat", "anthropic")
        for upstream in ("via-chat", "via-messages")
    ],
    ids="-".join,
)
def on_litellm(request, engine, litellm):
    api, upstream = request.param
    use(engine, api, f"{litellm}/v1", upstream)
    return engine


async def test_a_tool_loop_through_litellm(on_litellm):
    writes = [("write_file", {"path": f"{name}.txt", "content": name}) for name in ("a", "b")]
    marker = on_litellm.script(Answer("Writing both.", calls=writes), "Done.")

    job = await on_litellm.run(TOOL_LOOP, marker)

    assert job.output == "Done."
    assert await job.files() == {"a.txt": "a", "b.txt": "b"}
    first, second = on_litellm.calls(marker)
    assert len(second.results) == 2
    assert job.result["tokens"] == sum(first.billed) + sum(second.billed)


async def test_a_schema_level_through_litellm(on_litellm):
    job = await on_litellm.run(SCHEMA_LEVEL, on_litellm.script({"city": "Paris"}))

    assert job.output == {"city": "Paris"}
    assert_usage_was_reported(job, calls=1)


async def test_an_empty_account_behind_litellm_is_not_waited_for(on_litellm):
    message = "You exceeded your current quota. See https://platform.openai.com/docs/guides"
    error = {"type": "insufficient_quota", "message": message}
    marker = on_litellm.script(Answer(status=429, error_body={"error": error}))

    job = await on_litellm.run("levels: [{id: a, patience_s: 20}]", marker)

    assert "[billing]" in job.message
    assert len(on_litellm.calls(marker)) == 1
