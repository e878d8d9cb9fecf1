"""For tests of the stack itself: real servers, and a stand-in worker that starts at once."""

import socket
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg

STAND_IN = Path(__file__).with_name("stand_in_worker")

_CATALOG = """\
providers:
  acme: {{api: openai_chat, base_url: "{url}/v1", api_key_env: ACME_KEY}}
models:
  - id: acme:small
    tier: free
    strength: 40
    context_tokens: 128000
    max_output_tokens: 4096
    price: {{input: 0, output: 0}}
    features: [json_schema]
"""


def write_config(folder, url="http://127.0.0.1:1"):
    folder.mkdir(exist_ok=True)
    (folder / "model_catalog.yaml").write_text(_CATALOG.format(url=url))
    (folder / "team_controls.yaml").write_text('allow: ["*"]\n')
    return folder


def sql(stack, statement):
    with psycopg.connect(stack.database_url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def all_gone(pids):
    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, pids))


@contextmanager
def refusing_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
