import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import sensebase
from sensebase.explorer.server import listen
from tests import stores
from tests.explorer.serving import PATIENCE, Client, serving


def test_a_busy_port_is_named(cli):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        run = cli("explore", "--port", port, "--no-browser")
    assert run.code == 1
    assert f"Port {port} is in use" in run.err


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_command_serves_on_loopback_until_interrupted(db):
    stores.fill(db)
    before = stores.files_of(db.path / "log"), stores.files_of(db.path / "data")
    command = [sys.executable, "-c", "from sensebase.cli.main import main; main()", "explore"]
    options = ["--store", db.path, "--port", "0", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *options], **pipes) as server:
        try:
            url = server.stdout.readline().strip()
            with Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                assert client.ask("sql", query="SELECT count(*) FROM sentences")["rows"] == [["5"]]
            sockets = psutil.Process(server.pid).net_connections()
            assert {own.laddr.ip for own in sockets} == {"127.0.0.1"}
            server.send_signal(signal.SIGINT)
            # This returns only when the query's process has closed the pipes too.
            _, said = server.communicate(timeout=PATIENCE)
        finally:
            server.kill()
    assert (server.returncode, said) == (0, "Open this address. Ctrl-C stops the explorer.\n")
    assert (stores.files_of(db.path / "log"), stores.files_of(db.path / "data")) == before


def test_a_store_that_cannot_keep_derived_files_is_explored(store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "copy", ignore=shutil.ignore_patterns("derived"))
    # Permissions would not stop root, but a file in the folder's place does.
    (copy / "derived").touch()
    before = stores.files_of(copy)
    with serving(sensebase.open(copy)) as client:
        word = {"text": "the bank", "span": [4, 8]}
        assert client.ask("senses", **word, method="best")["senses"]
        assert client.ask("neighbors", **word)["uses"]
        assert client.ask("sql", query="FROM nearest_senses(embed('a [bank]'), 1)")["rows"]
    assert stores.files_of(copy) == before
