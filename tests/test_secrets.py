from cerebrum import secrets


def test_a_secret_of_digits_is_hidden_in_text_and_breaks_no_number(monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", ())
    secrets.remember("90210777")

    hidden = secrets.redact_data({"pin 90210777": ["is 90210777", 1902107771]})

    assert hidden == {"pin [redacted]": ["is [redacted]", 1902107771]}
