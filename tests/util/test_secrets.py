from itertools import combinations

import pytest

from cerebrum.util import secrets


def test_a_secret_of_digits_is_hidden_in_text_and_breaks_no_number(monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", ())
    secrets.register("90210777")

    hidden = secrets.redact_data({"pin 90210777": ["is 90210777", 1902107771]})

    assert hidden == {"pin [redacted]": ["is [redacted]", 1902107771]}


@pytest.fixture
def known(monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", ())
    for secret in ("sk-1234s", "sk-1234s-longer", "abababac"):
        secrets.register(secret)


@pytest.mark.parametrize(
    "text", ["a sk-1234s", "sk-1234s-longer!", "sk-1234ssk-1234s", "ababababac.", "sk-12 ask-1"]
)
def test_a_stream_is_masked_as_its_whole_text_is_wherever_it_is_split(known, text):
    for one, two in combinations(range(len(text) + 1), 2):
        shown = []
        stream = secrets.RedactingStream(shown.append)
        for piece in (text[:one], text[one:two], text[two:]):
            stream.write(piece)
        stream.close()

        assert "".join(shown) == secrets.redact(text), shown


def test_a_stream_holds_back_only_what_could_begin_a_secret(known):
    shown = []
    stream = secrets.RedactingStream(shown.append)

    stream.write("two desk")
    stream.write("top")

    assert shown == ["two de", "sktop"]
