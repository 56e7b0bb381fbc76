"""The real hub client, against a small hub on loopback and an empty cache."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import sensebase
from tests.ingest.encoding.plain import Plain, assert_same
from tests.tiny_models import tiny_bert

pytestmark = pytest.mark.slow

COMMIT, EARLIER = "c0ffee" + "0" * 34, "decade" + "0" * 34
CONFIG = b'{"model_type": "bert", "hidden_size": 8, "num_hidden_layers": 2}'
SPARE = dict.fromkeys(["README.md", "tf_model.h5", "onnx/model.onnx", "train.py"], b"spare")
REPOSITORIES = {
    "lab/new": {
        "config.json": CONFIG,
        "model.safetensors": b"new weights",
        "pytorch_model.bin": b"old weights",
        "tokenizer.json": b"{}",
        "tokenizer_config.json": b"{}",
    },
    "lab/old": {
        "config.json": CONFIG,
        "pytorch_model.bin.index.json": b'{"weight_map": {"a": "one.bin", "b": "two.bin"}}',
        "one.bin": b"one",
        "two.bin": b"two",
        "vocab.txt": b"bank",
    },
    "lab/sentences": {
        "modules.json": b'[{"path": "0_T", "type": "sentence_transformers.models.Transformer"}]',
        "0_T/config.json": CONFIG,
        "0_T/pytorch_model.bin": b"weights",
        "0_T/vocab.txt": b"bank",
        "2_Dense/pytorch_model.bin": b"a head",
    },
    "lab/adapter": {
        "adapter_config.json": b'{"peft_type": "LORA", "base_model_name_or_path": "lab/new"}',
        "adapter_model.safetensors": b"adapter",
    },
}
REPOSITORIES["lab/merged"] = REPOSITORIES["lab/new"] | REPOSITORIES["lab/adapter"]

CLIENT = """
import json, sys
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.errors import ModelError
name, revision, weights = json.loads(sys.argv[1])
try:
    if weights:
        found = find_checkpoint(name, revision=revision)
        answer = {"fingerprint": found.fingerprint(EncoderOptions())}
    else:
        found, answer = find_checkpoint(name, revision=revision, weights=False), {}
    answer |= {"revision": found.revision, "files": sorted(p.name for p in found.path.iterdir())}
except ModelError as error:
    answer = {"error": str(error)}
print(json.dumps(answer))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        parts = self.path.split("?")[0].removeprefix("/api/models").strip("/").split("/")
        name, rest = "/".join(parts[:2]), parts[2:]
        self.commit = COMMIT
        if name not in self.server.repositories:
            return self.answer(b"", 404, "RepoNotFound")
        files = self.server.repositories[name] | SPARE
        if rest and rest[1] in ("step1", EARLIER):
            files, self.commit = files | self.server.earlier, EARLIER
        elif rest and rest[1] not in ("main", COMMIT):
            return self.answer(b"", 404, "RevisionNotFound")
        if rest and rest[0] == "resolve":
            return self.answer(files["/".join(rest[2:])])
        if rest and rest[0] == "tree":
            listing = [{"type": "file", "path": f, "size": len(files[f]), "oid": f} for f in files]
        else:
            listing = {
                "id": name,
                "sha": self.commit,
                "siblings": [{"rfilename": f} for f in files],
            }
        return self.answer(json.dumps(listing).encode())

    do_HEAD = do_GET

    def answer(self, body, status=200, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.repositories, server.earlier = [], dict(REPOSITORIES), {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(hub, tmp_path):
    """Runs a script in a process that knows only this hub."""

    def run(script, *arguments, offline=False):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_OFFLINE": str(int(offline)),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def find(client):
    def run(name, revision=None, *, weights=True, offline=False, notice=""):
        result = client(CLIENT, json.dumps([name, revision, weights]), offline=offline)
        assert result.stderr.strip() == notice
        return json.loads(result.stdout)

    return run


@pytest.mark.parametrize("name", ["lab/new", "lab/old"])
def test_only_what_is_needed_is_fetched_and_only_once(hub, find, name):
    found = find(name)
    assert found["revision"] == COMMIT
    assert found["files"] == sorted(REPOSITORIES[name].keys() - {"pytorch_model.bin"})
    hub.requests.clear()
    assert find(name, COMMIT) == found
    assert hub.requests == []
    assert find(name, offline=True) == found


def test_a_tokenizer_comes_without_weights_which_can_follow(find):
    found = find("lab/new", weights=False)
    assert found["files"] == ["config.json", "tokenizer.json", "tokenizer_config.json"]
    assert "not in the cache" in find("lab/new", offline=True)["error"]
    assert "model.safetensors" in find("lab/new", COMMIT)["files"]


def test_the_fingerprint_does_not_depend_on_what_was_cached(find, tmp_path):
    expected = find("lab/new")["fingerprint"]
    snapshot = tmp_path / "hub/models--lab--new/snapshots" / COMMIT
    (snapshot / "model.safetensors").unlink()
    (snapshot / "pytorch_model.bin").write_bytes(b"old weights")
    assert find("lab/new", COMMIT)["fingerprint"] == expected


def test_unknown_names_and_revisions(find):
    assert "'lab/none' is not a folder here, and the Hugging" in find("lab/none")["error"]
    assert "no revision 'v9'" in find("lab/new", "v9")["error"]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("lab/sentences", ["config.json", "pytorch_model.bin", "vocab.txt"]),
        ("lab/adapter", sorted(REPOSITORIES["lab/new"].keys() - {"pytorch_model.bin"})),
    ],
)
def test_weights_in_a_subfolder_or_in_a_base_model(hub, find, name, files):
    found = find(name)
    assert found["files"] == files
    assert not [path for path in hub.requests if "resolve" in path and "Dense" in path]
    assert find(name, offline=True) == found != find("lab/new")


def test_an_adapter_published_beside_whole_weights_is_not_added_again(find):
    notice = "lab/merged has whole weights and also an adapter. Only the weights are used."
    assert find("lab/merged", notice=notice) == find("lab/new")


REVISIONS = """
import sys, sensebase
db = sensebase.open(sys.argv[1], create=True)
db.ingest([{"text": "the bank"}], corpus="c")
options = {"dtype": "float32", "progress": False}
db.embed("lab/steps", **options)
db.embed("lab/steps", revision="step1", **options)
db.embed("lab/steps@step1", layers=1, **options)
"""


def test_each_revision_is_a_model_of_its_own(hub, client, tmp_path):
    last, first = (tiny_bert(tmp_path / str(seed), seed=seed) for seed in (1, 2))
    hub.repositories["lab/steps"] = {path.name: path.read_bytes() for path in last.iterdir()}
    hub.earlier = {"model.safetensors": (first / "model.safetensors").read_bytes()}
    result = client(REVISIONS, tmp_path / "store")
    assert (result.returncode, result.stderr) == (0, "")
    db = sensebase.open(tmp_path / "store")
    assert db.sql("SELECT model, source, revision FROM models ORDER BY model").fetchall() == [
        ("lab/steps", "lab/steps", COMMIT),
        ("lab/steps@step1", "lab/steps", EARLIER),
    ]
    for name, folder in (("lab/steps", last), ("lab/steps@step1", first)):
        expected = Plain(folder).means(["the", "bank"])[3]
        assert_same(np.asarray(db.vectors(model=name, layer=3)[1]), expected)
