"""Credentials that nobody registered are masked in errors."""

import pytest

from cerebrum import Subject
from cerebrum.activities.effects import failed_outcome
from cerebrum.errors import CerebrumError
from cerebrum.plugins import runner
from cerebrum.util.secrets import redact, redact_error
from tests.support.plugins import write_plugins

KEY = "Zq7Lm2Xv9Rt4Kp8Wn3Bc"
URL = f"https://api.example.com/v1/rates?city=Oslo&api_key={KEY}"
MASKED = "https://api.example.com/v1/rates?city=Oslo&api_key=[redacted]"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("401 for url 'https://a.example/x?key={}&q=1'", "hunter"),
        ("Max retries exceeded with url: /data?q=Oslo&appid={} (Caused by", "abc"),
        ("https://a.example/x?X-Amz-Signature={}", "ab%2Fcd"),
        ("https://a.example/x?k={}", KEY),
        ("https://a.example/?next=%2Fx%3Ftoken%3D{}", "abc"),
        ("postgres://{}@db.example:5432/shop", "ann:p@ss/word"),
        ("https://{}@git.example/repo", KEY),
        ("{{'Authorization': 'Bearer {}', 'Accept': 'a/b'}}", "opensesame"),
        ("authorization: Basic {}", "YW5uOnB3ZA=="),
        ("sent Bearer {} twice", KEY),
        ("{{'x-api-key': '{}'}}", "onlyletters"),
        ("X-Api-Key: {}", KEY),
        ("https://hooks.slack.com/services/{}", f"T01/B02/{KEY}"),
        ("https://discord.com/api/webhooks/123/{}", KEY),
        ("https://api.telegram.org/bot{}/sendMessage", f"12345:{KEY}"),
        ("https://rpc.example/v3/{}", "0a" * 16),
        ("https://a.example/{}/items", f"sk-{KEY}"),
    ],
)
def test_a_credential_is_masked_and_the_rest_is_kept(text, key):
    assert redact_error(text.format(key)) == text.format("[redacted]")
    assert redact_error(text.format("[redacted]")) == text.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "404 for https://a.example:8443/users/@ann?page=2&sort=name",
        "ssh://git@git.example/repo, or write to ann@example.com",
        "KeyError: 'token'. The bearer token is missing. Unknown key: max_output_tokens",
    ],
)
def test_an_error_without_a_credential_is_unchanged(text):
    assert redact_error(text) == text


def test_an_output_keeps_its_signed_link():
    assert redact(URL) == URL


async def test_every_kind_of_plugin_has_its_error_masked(tmp_path):
    source = f"""from cerebrum import *
def fail(*_): raise OSError({URL!r})
def refuse(_): raise CerebrumError("mine", {URL!r})
for register in (register_verifier, register_aggregator, register_prompt_builder, register_tool):
    register("fail")(fail)
register_verifier("refuse")(refuse)
result = VerifierResult(passed=False, message={URL!r}, findings=[{URL!r}])
register_verifier("tell")(lambda _: result)
"""
    plugins = write_plugins(tmp_path, mine=source, broken=f"raise OSError({URL!r})")
    told = await runner.run_verifier(plugins, "tell", Subject("text"), 30)
    from_target = failed_outcome(CerebrumError("mine", URL)).error
    messages = [*plugins.errors, told.message, *told.findings, from_target.message]
    for call in (
        runner.run_verifier(plugins, "fail", Subject("text"), 30),
        runner.run_verifier(plugins, "refuse", Subject("text"), 30),
        runner.run_aggregator(plugins, "fail", [], {}, 30),
        runner.run_prompt_builder(plugins, "fail", {}, 30),
        runner.run_tool(plugins, "fail", {}, 30),
    ):
        with pytest.raises(CerebrumError) as caught:
            await call
        messages.append(caught.value.message)

    assert [message[-len(MASKED) :] for message in messages] == [MASKED] * 9
