import huggingface_hub.constants
import pytest

from cerebrum.llm.provider_client import ProviderClient
from tests.support.models import APIS, Caller
from tests.support.ollama import Hub
from tests.support.provider import Provider


@pytest.fixture
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def models():
    models = ProviderClient()
    yield models
    await models.aclose()


@pytest.fixture(params=APIS)
def caller(request, models, server):
    return Caller(models, request.param, server.url)


@pytest.fixture
def chat(models, server):
    return Caller(models, "openai_chat", server.url)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The hub's client reads its variables once, at import, so its constants are set instead."""
    with Hub() as hub:
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(hub.url)
        yield hub
