import logging

import pytest

from cerebrum.catalog.pricing import Usage
from cerebrum.llm.endpoints import ollama_url
from cerebrum.util import secrets
from tests.support.models import KEY
from tests.support.provider import Answer, Provider


@pytest.mark.parametrize("keyless", [False, True])
async def test_another_providers_settings_are_not_picked_up(caller, server, monkeypatch, keyless):
    if keyless:
        del caller.entry["api_key_env"]
    with Provider() as elsewhere:
        for maker in ("OPENAI", "ANTHROPIC"):
            for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{maker}_{name}", "not-yours")
            headers = "X-Gateway: not-yours\nauthorization: Bearer not-yours"
            monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", headers)
            monkeypatch.setenv(f"{maker}_BASE_URL", elsewhere.url)
            caller.env[f"{maker}_BASE_URL"] = elsewhere.url
        await caller.ask()
    (call,) = server.calls
    assert "not-yours" not in str(call.headers)
    assert call.headers["authorization"] == f"Bearer {'none' if keyless else KEY}"


async def test_a_provider_with_no_address_follows_its_sdks_variable(caller, server):
    del caller.entry["base_url"]
    caller.env |= {"OPENAI_BASE_URL": f"{server.url}/v1/", "ANTHROPIC_BASE_URL": server.url}
    assert (await caller.ask()).message.text == "ok"


async def test_a_new_key_is_trimmed_and_used_at_once(caller, server):
    await caller.ask()
    caller.env["ACME_KEY"] = " sk-the-second-key\r\n"
    await caller.ask()
    assert server.calls[1].headers["authorization"] == "Bearer sk-the-second-key"


@pytest.mark.parametrize("key", [" ", "sk-first\nsk-second", "sk-first\u200b"])
async def test_a_key_that_cannot_be_sent_is_named_but_not_shown(caller, server, key):
    caller.env["ACME_KEY"] = key
    error = await caller.failure()
    assert (error.fault, error.usage, server.calls) == ("auth", Usage(), [])
    assert "ACME_KEY" in error.message and "sk-first" not in error.message


async def test_an_error_that_echoes_the_key_is_redacted_and_clipped(caller, server):
    server.on("", Answer(status=401, error_body={"error": {"message": f"{KEY} " * 5000}}))
    error = await caller.failure()
    assert "[redacted]" in error.message and "sk-" not in error.message
    assert len(error.message) < 1000


def test_logs_hide_keys_in_arguments_and_tracebacks():
    secrets.register(" sk-log/0123456789\n")
    secrets.register("url")
    error = ValueError("sk-log/0123456789")
    arguments = ("sk-log%2F0123456789",)
    record = logging.LogRecord("x", 40, "", 1, "url %s", arguments, (ValueError, error, None))
    assert secrets.RedactingFormatter().format(record) == "url [redacted]\nValueError: [redacted]"


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("box", "http://box:11434"),
        ("box:99/", "http://box:99"),
        (":99", "http://127.0.0.1:99"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("http://0.0.0.0:99/v1/", "http://127.0.0.1:99"),
        ("https://box/ollama", "https://box/ollama"),
        ("::1", "http://[::1]:11434"),
        ("[::]:99", "http://[::1]:99"),
        (' "box:99" ', "http://box:99"),
    ],
)
def test_ollama_addresses_are_read_as_ollama_reads_them(address, url):
    assert ollama_url(address) == url


@pytest.mark.parametrize("address", ["box:port", "ftp://box", "two words"])
def test_an_invalid_address_is_rejected(address):
    with pytest.raises(ValueError):
        ollama_url(address)
