"""All three adapters against the real Ollama, with the smallest model in the catalog."""

import json

import httpx2
import pytest

from cerebrum.llm.config import load_config
from cerebrum.llm.input_bound import input_bound
from cerebrum.llm.ollama.installation import ensure_model
from cerebrum.payloads.messages import AssistantMessage, ToolCall, ToolMessage, ToolResult, ToolSpec
from cerebrum.settings import bundled_dir
from tests.support import real_servers
from tests.support.models import APIS, Caller, make_request

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CATALOG = load_config(bundled_dir("config")).catalog
SMALLEST = min((model for model in CATALOG.models if model.weights), key=lambda m: m.strength)
SMALLEST = SMALLEST.model_copy(deep=True)
SMALLEST.weights.parameters["num_thread"] = 1  # More threads contend on a busy machine.
ANSWER = {"type": "object", "required": ["answer"], "properties": {"answer": {"type": "string"}}}
QUESTION = "What is the capital of France?"
FIND = ToolSpec(name="atlas.find", description="Find a capital.", parameters=ANSWER)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ollama")


@pytest.fixture(scope="module")
def url(folder):
    with real_servers.ollama(folder) as url:
        yield url


@pytest.fixture
async def real(models, url):
    caller = Caller(models, "openai_chat", url)
    caller.entry = CATALOG.providers[SMALLEST.provider].model_dump()
    caller.model, caller.env = SMALLEST, {"OLLAMA_HOST": url}
    await ensure_model(caller.provider, caller.model, caller.env, print)
    return caller


@pytest.mark.parametrize("api", APIS)
async def test_each_adapter_gets_an_answer_and_notices_a_cut_one(real, api):
    real.entry["api"] = api
    reply = await real.ask(QUESTION)
    assert "Paris" in reply.message.text
    assert reply.usage.prompt > 0 and reply.usage.output > 0
    assert (await real.failure(QUESTION, max_output_tokens=2)).fault == "reply_truncated"


async def test_a_schema_is_followed(real):
    reply = await real.ask(QUESTION, reply_schema=ANSWER)
    assert "Paris" in json.loads(reply.message.text)["answer"]


@pytest.mark.parametrize("api", APIS)
async def test_tools_and_their_results_reach_the_model(real, api):
    real.entry["api"] = api
    turn = AssistantMessage.of(
        "", [ToolCall(id="a", name="atlas.find", arguments='{"country": "France"}')]
    )
    history = [(turn, ToolMessage(parts=[ToolResult(text="Paris. " * 50)]))]
    sizes = []
    for fields in ({}, {"tools": [FIND]}, {"tools": [FIND], "history": history}):
        request = make_request(QUESTION, max_output_tokens=2, **fields)
        sizes.append((await real.failure(QUESTION, max_output_tokens=2, **fields)).usage.prompt)
        assert sizes[-1] <= input_bound(real.provider, real.model, request)
    assert sizes[0] + 100 < sizes[1] < sizes[2] - 100


async def test_an_earlier_import_gains_tools(real, url):
    def show(**recipe):
        return httpx2.post(f"{url}/api/show", json=recipe, trust_env=False).json()

    old = {"model": "old", "from": SMALLEST.wire_name, "template": "{{ .Prompt }}"}
    httpx2.post(f"{url}/api/create", json=old, trust_env=False, timeout=60).raise_for_status()
    assert "tools" not in show(model="old")["capabilities"]
    real.model = SMALLEST.model_copy(update={"id": "ollama:old"})
    await ensure_model(real.provider, real.model, real.env, print)
    assert "tools" in show(model="old")["capabilities"]


async def test_a_gguf_file_is_imported_and_a_cut_prompt_is_noticed(real, url, folder, hub):
    gguf = real_servers.gguf_in(folder)
    hub.files["model.gguf"] = gguf.read_bytes()
    source = {"huggingface": "maker/gguf", "files": ["model.gguf"]}
    weights = SMALLEST.weights.model_copy(update=source)
    changes = {"id": "ollama:from-gguf", "context_tokens": 512, "weights": weights}
    real.model = SMALLEST.model_copy(update=changes)
    await ensure_model(real.provider, real.model, real.env, print)
    shown = httpx2.post(f"{url}/api/show", json={"model": "from-gguf"}, trust_env=False).json()
    assert shown["template"] == weights.template
    assert "Paris" in (await real.ask(QUESTION)).message.text
    error = await real.failure("1234567890" * 100, max_output_tokens=5)
    assert (error.fault, error.usage.prompt) == ("context_overflow", 512)
