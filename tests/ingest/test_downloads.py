import io
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sensebase import download
from sensebase.errors import InputError
from sensebase.ingest import downloads
from sensebase.ingest.downloads import DATASETS, find_fault

SEMCOR = "/~mihalcea/downloads/semcor/semcor3.0.tar.gz"
WSD_EVAL = "/wsdeval/data/WSD_Evaluation_Framework.zip"
WEB_PAGE = b"\n<!DOCTYPE html>\n<html><body>Please sign in</body></html>"
TEST_SETS = {
    "senseval2": 2282,
    "senseval3": 1850,
    "semeval2007": 455,
    "semeval2013": 1644,
    "semeval2015": 1022,
    "ALL": 7253,
}


def semcor_archive(**changes):
    sentences = {"brown1": 11182, "brown2": 8956, "brownv": 17038} | changes
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for part, count in sentences.items():
            if count:
                content = b"<s snum=1>\n</s>\n" * count
                member = tarfile.TarInfo(f"semcor3.0/{part}/tagfiles/br-a01")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def evaluation_files():
    return {
        f"Evaluation_Datasets/{name}/{name}.{ending}": line * count
        for name, count in TEST_SETS.items()
        for ending, line in [("data.xml", b"<instance />\n"), ("gold.key.txt", b"id key\n")]
    }


def zipped(members, top="WSD_Evaluation_Framework"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{top}/{name}", content)
    return buffer.getvalue()


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def assert_nothing_kept(cache):
    assert files_in(cache) == {}
    assert not list(cache.glob(".*"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.bodies.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        for name, value in self.server.headers_for(body).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and a closed loopback port as the mirror, so no test reaches a real host."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SENSEBASE_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.requests = {}, []
        server.headers_for = lambda body: {"Content-Length": len(body)}
        monkeypatch.setenv("SENSEBASE_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def serve_each(server, name, body):
    paths = [urlsplit(url).path for url in DATASETS[name].files]
    server.bodies.update(dict.fromkeys(paths, body))
    return paths


def test_an_archive_is_fetched_once_with_credit(server, cache, caplog):
    body = server.bodies[SEMCOR] = semcor_archive()
    path = download("semcor")
    assert path == download("semcor") == cache / "semcor" / "semcor3.0.tar.gz"
    assert files_in(cache) == {"semcor/semcor3.0.tar.gz": body}
    assert server.requests == [SEMCOR]
    assert "Miller et al. 1993" in caplog.text
    assert "Licence: WordNet" in caplog.text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "HTTP status 404"),
        (WEB_PAGE, "damaged"),
        (b"", "damaged"),
        (b"Too many requests", "damaged"),
        (semcor_archive()[:-4], "damaged"),
        (semcor_archive()[:-8] + bytes(8), "CRC"),
        (semcor_archive(brownv=0), "lacks brownv"),
        (semcor_archive(brown2=8957), "has 8,957 sentences and should have 8,956"),
    ],
    ids=["absent", "page", "empty", "text", "cut", "corrupt", "incomplete", "different"],
)
def test_a_wrong_answer_is_refused_and_not_kept(server, cache, body, cause):
    server.bodies[SEMCOR] = body
    with pytest.raises(InputError, match=cause):
        download("semcor")
    assert_nothing_kept(cache)


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"Content-Length": 5000}, "transfer failed"),
        ({"Transfer-Encoding": "chunked"}, "transfer failed"),
    ],
)
def test_a_broken_transfer_is_refused_and_not_kept(server, cache, headers, cause):
    server.bodies[SEMCOR] = b"ff\r\nabc"
    server.headers_for = lambda body: headers
    with pytest.raises(InputError, match=cause):
        download("semcor")
    assert_nothing_kept(cache)


def test_a_silent_server_is_given_up_on(cache, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SENSEBASE_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError, match="ReadTimeout"):
            download("semcor")
    assert_nothing_kept(cache)


def test_a_server_need_not_announce_the_size(server):
    body = server.bodies[SEMCOR] = semcor_archive()
    server.headers_for = lambda body: {}
    assert download("semcor").read_bytes() == body


def test_ctrl_c_leaves_nothing(server, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    server.bodies[SEMCOR] = semcor_archive()
    monkeypatch.setattr(downloads, "find_fault", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download("semcor")
    assert_nothing_kept(cache)


def test_a_second_try_fetches_only_the_missing_files(server, cache):
    body = b"A line.\r\n" * 1997
    paths = serve_each(server, "ntrex", body)
    server.bodies[paths[28]] = body[:-9]
    with pytest.raises(InputError, match="has 1,996 lines and should have 1,997") as refusal:
        download("ntrex")
    assert [path for path in paths if path in str(refusal.value)] == paths[28:]

    server.bodies[paths[28]] = body
    server.requests.clear()
    folder = download("ntrex")
    assert server.requests == paths[28:]
    assert list(files_in(folder).values()) == [body] * 30


def test_an_xnli_file_of_unconfirmed_length_must_still_be_a_table(server):
    paths = serve_each(server, "xnli-extension", b"premise\thypo\tlabel\n" * 15002)
    [thai] = [path for path in paths if path.endswith(".th.tsv")]
    server.bodies[thai] = b"Too many requests\n"
    with pytest.raises(InputError, match="has 0 tabs"):
        download("xnli-extension")
    server.bodies[thai] = b"premise\thypo\tlabel\n" * 15003
    assert len(files_in(download("xnli-extension"))) == 29


def test_wsd_eval_is_only_the_evaluation_sets(server, cache):
    others = {
        "Training_Corpora/SemCor/semcor.data.xml": b"<instance />",
        "Output_Systems_ALL/system.key": b"id key",
        "Evaluation_Datasets/Scorer.java": b"class Scorer {}",
    }
    server.bodies[WSD_EVAL] = zipped(evaluation_files() | others)
    folder = download("wsd-eval")
    assert folder == cache / "wsd-eval" / "Evaluation_Datasets"

    (folder.parent / "WSD_Evaluation_Framework.zip").unlink()
    assert download("wsd-eval") == folder
    assert files_in(folder.parent) == evaluation_files()
    assert server.requests == [WSD_EVAL]

    (folder / "ALL" / "ALL.gold.key.txt").unlink()
    with pytest.raises(InputError, match=r"lacks .*ALL\.gold\.key\.txt\. Delete it"):
        download("wsd-eval")


def test_a_zip_cannot_choose_where_its_members_go(server, tmp_path):
    server.bodies[WSD_EVAL] = zipped(evaluation_files(), top="../..")
    download("wsd-eval")
    assert files_in(tmp_path).keys() == {
        f"cache/wsd-eval/{name}" for name in [*evaluation_files(), "WSD_Evaluation_Framework.zip"]
    }


def test_an_oversized_member_is_refused(server, cache, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_MEMBER_BYTES", 2**20)
    huge = {"Evaluation_Datasets/ALL/ALL.data.xml": bytes(2**21)}
    server.bodies[WSD_EVAL] = zipped(evaluation_files() | huge)
    with pytest.raises(InputError, match="larger than 1 MiB"):
        download("wsd-eval")
    assert_nothing_kept(cache)


def test_without_a_network_the_message_leads_to_a_working_manual_download(cache):
    with pytest.raises(InputError, match="ConnectionError") as refusal:
        download("semcor")
    folder, address = str(refusal.value).partition("put it in ")[2].split("\n  ")
    assert address == f"https://web.eecs.umich.edu{SEMCOR}"
    path = Path(folder, Path(SEMCOR).name)

    path.write_bytes(WEB_PAGE)
    with pytest.raises(InputError, match=r"damaged.*Delete it"):
        download("semcor")
    assert path.read_bytes() == WEB_PAGE

    path.write_bytes(semcor_archive())
    assert download("semcor") == path


def test_the_default_cache_is_the_platforms(tmp_path, monkeypatch):
    monkeypatch.delenv("SENSEBASE_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name, appauthor: tmp_path / name)
    path = tmp_path / "sensebase" / "semcor" / "semcor3.0.tar.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(semcor_archive())
    assert download("semcor") == path


def test_mistakes_in_the_name_cache_or_mirror_are_named(cache, monkeypatch):
    with pytest.raises(InputError, match=r"'semcore'.*semcor, wsd-eval, wordnet"):
        download("semcore")
    cache.write_text("a file")
    with pytest.raises(InputError, match="Set SENSEBASE_CACHE"):
        download("semcor")
    monkeypatch.setenv("SENSEBASE_MIRROR", "127.0.0.1")
    with pytest.raises(InputError, match=r"SENSEBASE_MIRROR is '127\.0\.0\.1'"):
        download("semcor")


@pytest.mark.parametrize(
    ("name", "corpus"),
    [("semcor", "semcor3.0"), ("wordnet", "wordnet-3.0"), ("wsd-eval", "raganato")],
)
def test_the_real_archives_contents_are_accepted(public_corpus, name, corpus):
    [tallies] = DATASETS[name].files.values()
    assert find_fault(public_corpus(corpus), tallies) is None


@pytest.mark.parametrize(
    ("name", "corpus", "subfolder", "count"),
    [("ntrex", "ntrex", "NTREX-128", 30), ("xnli-extension", "xnli_extension", "data", 23)],
)
def test_the_real_parallel_files_are_accepted(public_corpus, name, corpus, subfolder, count):
    tallies = {Path(url).name: tallies for url, tallies in DATASETS[name].files.items()}
    paths = (public_corpus(corpus) / subfolder).iterdir()
    assert [find_fault(path, tallies[path.name]) for path in paths] == [None] * count
