import socket

import pytest

from cerebrum.errors import CerebrumError, InputError
from cerebrum.store.temporal_client import connect_temporal
from cerebrum.util.urls import mask


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ana:s3cret@db:5432/x", "postgresql://ana:***@db:5432/x"),
        ("redis://:s3cret@cache/0", "redis://:***@cache/0"),
        ("postgresql://ana:s3@c/r#et@db/x", "postgresql://ana:***@db/x"),
        ("postgresql://ana@corp:s3cret@db/x", "postgresql://ana@corp:***@db/x"),
        ("postgresql://db/x?password=s3cret&user=ana", "postgresql://db/x?password=***&user=ana"),
        ("host=db password='s3 cret' user=ana", "host=db password=*** user=ana"),
        ("postgresql://ana@db:5432/x", "postgresql://ana@db:5432/x"),
    ],
)
def test_only_the_password_is_hidden(url, shown):
    assert mask(url) == shown


async def test_an_unreachable_temporal_is_named_without_its_key():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(CerebrumError, match=f"Cannot reach Temporal at {address}") as caught:
            await connect_temporal({"TEMPORAL_ADDRESS": address, "TEMPORAL_API_KEY": "s3cret"})

    assert caught.value.code == "service_unreachable"
    assert "s3cret" not in caught.value.message


async def test_a_missing_certificate_is_an_input_error(tmp_path):
    env = {
        "TEMPORAL_ADDRESS": "127.0.0.1:0",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(tmp_path / "ca.pem"),
    }
    with pytest.raises(InputError, match=r"ca\.pem"):
        await connect_temporal(env)
