"""The support desk's demo service, as its guide starts it."""

import socket
from runpy import run_path

import pytest

from tests.support.tree import ROOT

DEMO = run_path(str(ROOT / "examples/support_desk/demo_service.py"))


def test_a_missing_token_is_named(monkeypatch):
    monkeypatch.delenv("DEMO_TOKEN", raising=False)

    with pytest.raises(SystemExit, match="Set DEMO_TOKEN"):
        DEMO["main"](0)


def test_a_port_in_use_is_named(monkeypatch):
    monkeypatch.setenv("DEMO_TOKEN", "only-a-demo")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SystemExit, match=f"Cannot listen on port {port}: Address already"):
            DEMO["main"](port)


def test_it_says_that_it_listens_and_ends_quietly_on_ctrl_c(monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setenv("DEMO_TOKEN", "only-a-demo")
    monkeypatch.setattr(DEMO["DemoService"], "service_actions", interrupt)

    DEMO["main"](0)

    assert capsys.readouterr().out.startswith("Listening on http://127.0.0.1:")
