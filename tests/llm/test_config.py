import re
from datetime import UTC, date, datetime

import genai_prices
import pytest

from cerebrum.catalog.pricing import Usage, cost
from cerebrum.errors import InputError
from cerebrum.llm.config import load_config
from cerebrum.settings import bundled_dir
from cerebrum.stack import env_forwarding
from cerebrum.stack.home import Home
from tests.support.docs import page

CATALOG = """\
providers:
  acme: {api: openai_chat, base_url: "http://127.0.0.1:9000/v1", api_key_env: ACME_KEY}
  home: {api: openai_chat, local: true}
models:
  - id: acme:small
    tier: cheap
    strength: 40
    context_tokens: 128000
    max_output_tokens: 4096
    price: {input: 1, output: 2.0}
  - {id: "home:tiny", tier: free, strength: 1, context_tokens: 9, max_output_tokens: 9,
     price: {input: 0, output: 0}}
embeddings: {default: own, providers: {own: {api: hash, model: m, dimensions: 8}}}
"""


@pytest.fixture
def load(tmp_path):
    def load(catalog=CATALOG, controls="# nothing yet\n"):
        (tmp_path / "model_catalog.yaml").write_text(catalog)
        (tmp_path / "team_controls.yaml").write_text(controls)
        return load_config(tmp_path)

    return load


def test_an_edit_is_seen_at_once_and_the_same_text_is_parsed_once(load):
    first = load()
    assert load() is first
    assert (first.key_variables, first.controls.confirm_above_usd) == ({"ACME_KEY"}, 20)
    assert load(CATALOG.replace("40", "41")).catalog.models[0].strength == 41


@pytest.mark.parametrize("name", ["model_catalog.yaml", "team_controls.yaml"])
def test_a_missing_file_is_named(load, tmp_path, name):
    load()
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=name) as caught:
        load_config(tmp_path)
    assert caught.value.code == "invalid_config"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("home:tiny", "acme:small", ":11: .*listed twice"),
        ("id: acme:", "id: acne:", ":5: unknown provider 'acne'. Did you mean 'acme'"),
        ("ACME_KEY", "ACME_KEY, default_model: big", ":2: default_model 'big'"),
        ("    price: {input: 1, output: 2.0}\n", "", ":5: the key 'price' is missing"),
        ("input: 0, ", "", ":12: the key 'input' is missing"),
        ("http://", "", ":2: .*base_url.*https://"),
        ("home", "free", ":3: 'free:\\*' already means"),
        ("ACME_KEY", "sk-pasted", ":2: api_key_env is not a variable's name"),
        ("ACME_KEY", "K, headers: {api-key: sk-pasted}", ":2: .*api-key is a secret"),
        ("ACME_KEY", "K, headers: {'X-Team:': a}", ":2: .*one word"),
        ("4096", "4096\n    weights: {huggingface: a/b, files: [c]}", ":10: only a local model"),
    ],
)
def test_a_bad_catalog_gives_the_file_and_line(load, old, new, expected):
    with pytest.raises(InputError, match=f"model_catalog.yaml{expected}") as caught:
        load(CATALOG.replace(old, new))
    assert caught.value.code == "invalid_config"
    assert "sk-pasted" not in caught.value.message


@pytest.mark.parametrize("line", ["denny: []", "deny: [acme]"])
def test_a_control_that_would_do_nothing_is_refused(load, line):
    with pytest.raises(InputError, match=r"team_controls\.yaml:2: "):
        load(controls=f"allow: ['*']\n{line}")


def test_a_model_needs_its_key_and_the_teams_permission(load):
    def reason(controls, key):
        config = load(controls=controls)
        return config.unusable(config.catalog.models[0], {"ACME_KEY": key})

    assert reason("", "k") is None
    assert reason("", " \n") == "set ACME_KEY"
    assert "denied by team controls" in reason("deny: ['paid:*']", "k")
    assert "denied by team controls" in reason("allow: []", "k")


def test_the_variables_in_headers_are_needed_and_handed_to_the_worker(load, tmp_path):
    config = load(CATALOG.replace("ACME_KEY", 'ACME_KEY, headers: {X-Token: "${GATEWAY}"}'))
    env = {"ACME_KEY": "k", "ANTHROPIC_WORKSPACE_ID": "w", "CEREBRUM_CONFIG_DIR": str(tmp_path)}
    assert config.unusable(config.catalog.models[0], env) == "set GATEWAY"
    env["GATEWAY"] = "g"
    assert config.unusable(config.catalog.models[0], env) is None
    assert env_forwarding.merge(Home(tmp_path), env, starts_jobs=True, live=False) == env


def test_a_catalog_without_the_newer_keys_gets_them_for_bundled_models(load):
    old = CATALOG.replace("acme:small", "anthropic:claude-haiku-5-5").replace("acme", "anthropic")
    haiku = load(old).catalog.models[0]
    assert (haiku.reasons_by_default, haiku.refuses) == (True, ["temperature", "top_p"])
    assert (haiku.price.input, haiku.price.surcharges) == (1, {"us": 1.1})
    own = load(old.replace("40\n", "40\n    reasons_by_default: false\n")).catalog.models[0]
    assert not own.reasons_by_default


@pytest.mark.parametrize(
    ("variables", "usable"),
    [
        ([], False),
        (["CEREBRUM_EMBEDDED_OLLAMA"], True),
        (["CEREBRUM_EMBEDDED_OLLAMA", "ACME_KEY"], False),
        (["OLLAMA_HOST", "ACME_KEY"], True),
    ],
)
def test_the_embedded_ollama_is_only_for_those_without_a_key(load, variables, usable):
    config = load()
    reason = config.unusable(config.catalog.models[1], dict.fromkeys(variables, "x"))
    assert reason is None if usable else "set OLLAMA_HOST" in reason


PRICED_AS = {"gemini": "google", "zhipu": "zai"}
HOURS = (2, 8, 20)  # Some prices vary by the hour, and the catalog has the highest.
BUNDLED = load_config(bundled_dir("config")).catalog.models


def listed_cost(model, usage, day):
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    vendor = PRICED_AS.get(model.provider, model.provider)
    quotes = (
        genai_prices.calc_price(
            counts, model.wire_name, provider_id=vendor, genai_request_timestamp=moment
        )
        for moment in (datetime(day.year, day.month, day.day, hour, tzinfo=UTC) for hour in HOURS)
    )
    return max(quote.total_price for quote in quotes) * 1_000_000


@pytest.mark.parametrize("model", [m for m in BUNDLED if m.tier != "free"], ids=lambda m: m.id)
@pytest.mark.parametrize("day", [date(2026, 12, 23), date(2027, 1, 6)])
def test_bundled_prices_agree_with_genai_prices(model, day):
    for size in (10_000, 100_000, 101_000, 272_000, 273_000, 900_000):
        for kind in ("input", "cache_read", "cache_write"):
            usage = Usage(output=10_000, **{kind: size})
            assert cost(model.priced_on(day).price, usage) == listed_cost(model, usage, day), usage


def test_bundled_free_models_cost_nothing():
    free = [model for model in BUNDLED if model.tier == "free"]
    assert {cost(model.price, Usage(input=10**6, output=10**6)) for model in free} == {0}


def test_the_manuals_examples_load(load):
    manual = page("models").read_text()
    catalog, gateways, controls = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert load(f"{gateways}models: []").key_variables == {"AZURE_KEY", "GATEWAY_TOKEN"}
    config = load(catalog, controls)
    assert (config.key_variables, len(config.controls.deny)) == ({"LAB_KEY"}, 1)
