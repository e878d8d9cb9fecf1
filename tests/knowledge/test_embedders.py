import socket

import pytest

from cerebrum.errors import CerebrumError, InputError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import embed
from cerebrum.knowledge.retrieval.index import SearchIndex
from cerebrum.stack import probes
from tests.support.knowledge import EmbeddingService, Qdrant
from tests.support.quick_stack import write_config


def served_by(service, provider, **more):
    addresses = {"OPENAI_BASE_URL": f"{service.url}/v1", "OLLAMA_HOST": service.url}
    return KnowledgeSetup.read(
        {"EMBEDDING_PROVIDER": provider, "OPENAI_API_KEY": "sk-x", **addresses, **more}
    )


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("EMBEDDING_PROVIDER", "opnai", "local, openai, ollama, hash"),
        ("EMBED_DIMENSIONS", "0", "whole number"),
        ("EMBED_DIMENSIONS", "wide", "whole number"),
        ("QDRANT_URL", "http://127.0.0.1:port", "http://host:6333"),
        ("QDRANT_URL", "http://me:secret@127.0.0.1", "QDRANT_API_KEY"),
    ],
)
def test_an_invalid_setting_is_explained(variable, value, message):
    with pytest.raises(InputError, match=f"{variable}.*{message}"):
        KnowledgeSetup.read({variable: value})


def test_a_catalog_without_embeddings_gets_the_bundled_ones(tmp_path):
    env = {"CEREBRUM_CONFIG_DIR": str(write_config(tmp_path))}
    assert KnowledgeSetup.read(env).stamp == KnowledgeSetup.read({}).stamp

    with (tmp_path / "model_catalog.yaml").open("a") as catalog:
        catalog.write("embeddings:\n  default: own\n")
        catalog.write("  providers: {own: {api: hash, model: m, dimensions: 8}}\n")

    assert KnowledgeSetup.read(env).width == 8
    assert KnowledgeSetup.read(env | {"EMBED_DIMENSIONS": "16"}).width == 16


@pytest.mark.parametrize(
    ("provider", "path"), [("openai", "/v1/embeddings"), ("ollama", "/api/embed")]
)
async def test_a_service_gives_unit_vectors_in_order_after_a_transient_error(provider, path):
    with EmbeddingService(width=9) as service:
        service.errors = [429]
        matrix = await embed(served_by(service, provider, EMBED_DIMENSIONS="2"), ["aaa", "b"])

    assert matrix.tolist() == [[1, 0], [0, 1]]
    assert [request[1] for request in service.requests] == [path, path]


async def test_a_refusal_a_missing_key_and_a_wrong_width_are_each_named():
    with EmbeddingService(width=9) as service:
        service.errors = [401]
        for message, more in (
            ("HTTP 401", {}),
            ("9 wide", {}),
            ("set OPENAI", {"OPENAI_API_KEY": ""}),
        ):
            with pytest.raises(CerebrumError, match=message) as raised:
                await embed(served_by(service, "openai", **more), ["a"])
            assert raised.value.code == "embed_failed"


async def test_the_hash_embedder_sends_nothing_to_a_qdrant_that_is_not_local(monkeypatch):
    looked_up, look_up = [], socket.getaddrinfo
    with Qdrant() as qdrant:

        def to_the_stand_in(host, _, *args, **options):
            looked_up.append(host)
            return look_up("127.0.0.1", qdrant.port, *args, **options)

        # Even if the guard failed, the request would reach only this test's own server.
        monkeypatch.setattr(socket, "getaddrinfo", to_the_stand_in)
        env = {"QDRANT_URL": f"http://qdrant.test:{qdrant.port}", "EMBEDDING_PROVIDER": "hash"}
        failures = await SearchIndex(
            None, lambda: KnowledgeSetup.read(env)
        ).ensure_runtime_collections()
        with pytest.raises(InputError, match="not local"):
            probes.probe_qdrant(KnowledgeSetup.read(env))

        assert ["not local" in failure.message for failure in failures] == [True, True]
        assert (looked_up, qdrant.requests) == ([], [])

        probes.probe_qdrant(KnowledgeSetup.read(env | {"EMBEDDING_PROVIDER": "local"}))
        assert looked_up and qdrant.requests


@pytest.mark.parametrize(
    ("url", "is_local"),
    [
        ("localhost:6333", True),
        ("http://[::1]:6333", True),
        ("http://127.0.0.1", True),
        ("http://localhost.example.test", False),
        ("http://127.0.0.1.example.test", False),
        ("http://192.0.2.1", False),
    ],
)
def test_local_is_decided_from_the_url_without_dns(url, is_local):
    assert KnowledgeSetup.read({"QDRANT_URL": url}).qdrant.is_local == is_local
