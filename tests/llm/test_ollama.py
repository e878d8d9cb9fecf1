import asyncio
import hashlib
import uuid

import pytest

from cerebrum.catalog.pricing import Usage
from cerebrum.llm.ollama import downloads, installation
from cerebrum.payloads.messages import AssistantMessage, ToolCall, ToolMessage, ToolResult, ToolSpec
from cerebrum.payloads.provider_errors import ProviderError
from tests.support.models import Caller, model
from tests.support.ollama import Ollama
from tests.support.provider import Answer


@pytest.fixture
def ollama():
    with Ollama() as server:
        yield server


@pytest.fixture
def local_caller(models, ollama):
    caller = Caller(models, "openai_chat", ollama.url)
    caller.entry = {"api": "openai_chat", "local": True}
    caller.env = {"CEREBRUM_EMBEDDED_OLLAMA": ollama.url}
    weights = {
        "huggingface": f"maker/{uuid.uuid4().hex}",
        "files": ["tiny.gguf"],
        "template": "{{ .Prompt }}",
        "parameters": {"stop": ["<end>"]},
    }
    caller.model = model("ollama:tiny", context_tokens=8192, weights=weights)
    return caller


async def ensure(caller, on_progress=print):
    await installation.ensure_model(caller.provider, caller.model, caller.env, on_progress)


async def test_callers_share_one_download_and_import(local_caller, ollama, hub):
    hub.files["tiny.gguf"] = content = b"weights" * 500_000
    await asyncio.gather(*(ensure(local_caller) for _ in range(5)))
    await ensure(local_caller)
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert ollama.blobs == {digest: content}
    (recipe,) = ollama.recipes
    assert (recipe["files"], recipe["template"]) == ({"tiny.gguf": digest}, "{{ .Prompt }}")
    assert recipe["parameters"] == {"stop": ["<end>"], "num_ctx": 8192}
    assert sum(method == "GET" and "tiny" in path for method, path in hub.requests) == 1


@pytest.mark.parametrize("change", [{"template": "old"}, {"parameters": {"num_ctx": 2048}}])
async def test_an_earlier_import_follows_the_catalog_without_a_download(
    local_caller, ollama, hub, change
):
    current = {"model": "tiny", "template": "{{ .Prompt }}", "parameters": {"num_ctx": 8192}}
    ollama.recipes.append(current | change)
    for _ in range(3):
        await ensure(local_caller)
    (_, mended), asked = ollama.recipes, hub.requests
    assert (mended["from"], mended["template"], asked) == ("tiny", "{{ .Prompt }}", [])
    assert mended["parameters"]["num_ctx"] == 8192


async def test_progress_is_reported_and_one_caller_may_cancel(
    local_caller, ollama, hub, monkeypatch
):
    monkeypatch.setattr(installation, "PROGRESS_EVERY_S", 0.01)
    hub.files["tiny.gguf"] = b"weights"
    hub.open.clear()
    lines = asyncio.Queue()
    first = asyncio.create_task(ensure(local_caller, lines.put_nowait))
    while not (await lines.get()).startswith("Downloading tiny.gguf from maker/"):
        pass
    second = asyncio.create_task(ensure(local_caller))
    first.cancel()
    hub.open.set()
    await second
    assert len(ollama.recipes) == 1


async def test_a_failed_download_is_explained_and_remembered(local_caller, ollama, hub):
    asked = []
    for _ in range(2):
        hub.requests.clear()
        with pytest.raises(ProviderError, match=r"maker/\w+ from Hugging Face: HTTP 403") as caught:
            await ensure(local_caller)
        assert (caught.value.fault, caught.value.usage) == ("model_not_found", Usage())
        asked.append(bool(hub.requests))
    assert asked == [True, False]
    ollama.recipes.append({"model": "tiny"})  # the user imported it by hand
    await ensure(local_caller)


async def test_a_failed_download_is_tried_again_later(local_caller, ollama, hub, monkeypatch):
    monkeypatch.setattr(installation, "REMEMBER_FAILURE_S", 0)
    with pytest.raises(ProviderError):
        await ensure(local_caller)
    hub.files["tiny.gguf"] = b"weights"
    await ensure(local_caller)
    assert len(ollama.recipes) == 1


async def test_the_users_own_server_wins_and_need_not_be_an_ollama(local_caller, server, hub):
    local_caller.env["OLLAMA_HOST"] = server.url.removeprefix("http://")
    await ensure(local_caller)
    await local_caller.ask()
    assert (len(server.calls), hub.requests) == (1, [])


async def test_a_prompt_that_cannot_fit_is_not_sent(local_caller, ollama):
    error = await local_caller.failure("word " * 9000)
    assert (error.fault, error.usage, ollama.calls) == ("context_overflow", Usage(), [])


async def test_tool_results_count_towards_what_cannot_fit(local_caller, ollama):
    turn = AssistantMessage.of("", [ToolCall(id="a", name="read", arguments="{}")])
    history = [(turn, ToolMessage(parts=[ToolResult(text="word " * 5000)]))] * 2
    assert ((await local_caller.failure(history=history)).fault, ollama.calls) == (
        "context_overflow",
        [],
    )


async def test_calls_that_end_at_the_output_cap_are_taken_as_cut(local_caller, ollama):
    ollama.on("", Answer(calls=[("read", {})], output_tokens=50))
    tools = [ToolSpec(name="read", description="", parameters={})]
    assert (await local_caller.ask(tools=tools, max_output_tokens=51)).message.tool_calls
    assert (
        await local_caller.failure(tools=tools, max_output_tokens=50)
    ).fault == "reply_truncated"


async def test_a_prompt_cut_to_the_servers_window_is_no_answer(local_caller, ollama):
    ollama.recipes.append({"model": "tiny"})
    ollama.on("", Answer("fine", input_tokens=4000), Answer("wrong", input_tokens=4096))
    assert (await local_caller.ask()).message.text == "fine"
    error = await local_caller.failure()
    assert (error.fault, error.usage) == ("context_overflow", Usage(input=4096, output=1))


def test_a_download_counts_its_megabytes(hub):
    hub.files["big.gguf"] = bytes(3_000_000)
    lines = []
    downloads.fetch("maker/big", "big.gguf", lines.append)
    assert lines[-1] == "Downloading big.gguf from maker/big: 3 of 3 MB"
