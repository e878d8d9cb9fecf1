"""A real PgBouncer in transaction mode, on loopback: `apt-get install pgbouncer`."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.compose import free_port
from tests.support.stack import eventually

_SETTINGS = """\
[databases]
{dbname} = host={host} port={port} {extra}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users.txt
pool_mode = transaction
default_pool_size = {size}
max_client_conn = 200
server_round_robin = 1
"""


@contextmanager
def pgbouncer(url, size, extra=""):
    """Yield a URL that reaches the same database through `size` shared sessions."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    server, port = conninfo_to_dict(url), free_port()
    pooled = "postgresql://{user}:{password}@127.0.0.1:{0}/{dbname}".format(port, **server)

    def answers():
        assert process.poll() is None, "PgBouncer has exited"
        try:
            psycopg.connect(pooled).close()
        except psycopg.OperationalError:
            return False
        return True

    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        fields = {"listen_port": port, "folder": folder, "size": size, "extra": extra}
        settings.write_text(_SETTINGS.format(**server, **fields))
        Path(folder, "users.txt").write_text('"{user}" "{password}"\n'.format(**server))
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            for path in (Path(folder), *Path(folder).iterdir()):
                shutil.chown(path, user)
        with subprocess.Popen([program, settings], user=user, cwd=folder) as process:
            try:
                eventually(answers)
                yield pooled
            finally:
                process.kill()
