import pytest

from cerebrum.stack.secret_names import may_name_any


@pytest.mark.parametrize(
    ("file", "text", "variable"),
    [
        ("model_catalog.yaml", "providers: {acme: {api_key_env: ACME_KEY}}", "ACME_KEY"),
        ("tools.yaml", "connections: {crm: {url: 'https://${crm_host}/v1'}}", "crm_host"),
        ("tools.yaml", "secrets:\n  - BILLING_KEY  # for a plugin", "BILLING_KEY"),
        ("tools.yaml", "forges: {main: {kind: gitea}}", "GITEA_TOKEN"),
        ("capabilities.yaml", "url: ${SHOP_URL}", "SHOP_URL"),
    ],
)
def test_a_variable_counts_once_the_configuration_names_it(tmp_path, file, text, variable):
    env = {"CEREBRUM_CONFIG_DIR": str(tmp_path)}
    (tmp_path / file).write_text("".join(f"# {line}\n" for line in text.splitlines()))
    assert not may_name_any(["HOME", variable], env)

    (tmp_path / file).write_text(text, encoding="utf-16")

    assert may_name_any(["HOME", variable], env)
    assert not may_name_any(["HOME", "PATH", "_"], env)


def test_the_default_embedders_key_and_an_unreadable_file_count(tmp_path):
    env = {"CEREBRUM_CONFIG_DIR": str(tmp_path)}
    assert may_name_any(["OPENAI_API_KEY"], env)

    (tmp_path / "tools.yaml").mkdir()

    assert may_name_any(["HOME"], env)
