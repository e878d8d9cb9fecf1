import asyncio
import json
import urllib.error
import urllib.request

import pytest

from cerebrum.programs.conda import PROGRAMS
from cerebrum.stack.ollama_proxy import start_proxy

http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


async def test_the_proxy_forwards_bytes_and_eof_both_ways():
    async def echo(reader, writer):
        writer.write(await reader.read())
        writer.close()

    inner = await asyncio.start_server(echo, "127.0.0.1", 0)
    door = await start_proxy(0, lambda: asyncio.sleep(0, inner.sockets[0].getsockname()[1]))
    sent = bytes(range(256)) * 10_000

    reader, writer = await asyncio.open_connection(*door.sockets[0].getsockname())
    writer.write(sent)
    writer.write_eof()

    assert await reader.read() == sent
    for opened in (writer, door, inner):
        opened.close()


def test_a_failed_install_answers_503_with_the_reason(guest, tmp_path):
    (tmp_path / "a file").touch()
    guest.env["CEREBRUM_CACHE_DIR"] = str(tmp_path / "a file")
    stack = guest.up()

    with pytest.raises(urllib.error.HTTPError) as caught:
        http.open(f"{stack.env['CEREBRUM_EMBEDDED_OLLAMA']}/api/create", data=b"x" * 1_000_000)

    assert caught.value.code == 503
    assert "Could not install ollama" in json.load(caught.value)["error"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_ollama_is_installed_and_supervised_from_its_first_use(guest, tmp_path):
    guest.env |= {"CEREBRUM_CACHE_DIR": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    version = f"{guest.up().env['CEREBRUM_EMBEDDED_OLLAMA']}/api/version"
    guest.cli("doctor")
    assert not (tmp_path / "cache").exists()

    assert "version" in json.load(http.open(version))
    guest.kill("ollama")
    assert "version" in json.load(http.open(version))

    installed = [path.name for path in (tmp_path / "cache/programs").iterdir() if path.is_dir()]
    assert installed == [PROGRAMS["ollama"].prefix.name]
    assert not (tmp_path / ".ollama").exists()
