"""The guide's service, on a real server."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import uvicorn

import sensebase
from tests.docs.manual import text_of

STORE = """```sh
sensebase ingest semcor --corpus semcor --model google-bert/bert-base-cased --layers 9-12
sensebase inventory add wordnet
```"""


@pytest.fixture
def ask(follow):
    app = follow(STORE + text_of("run-a-service.md"))["app"]
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()

        def post(route, text):
            body, headers = json.dumps({"text": text}), {"Content-Type": "application/json"}
            request = Request(f"{address}/{route}", body.encode(), headers)
            with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
                return json.load(response)

        yield post
        server.should_exit = True
        serving.join()


def test_concurrent_requests_get_the_answers_of_plain_calls(ask, sample):
    # One sentence for each word, so that the requests race to embed new glosses.
    marked = {row["lemma"]: row["text"] for row in sample}.values()
    questions = [("lookup", text) for text in marked]
    questions += [("tag", text.replace("[", "").replace("]", "")) for text in marked]
    questions.sort(key=lambda question: question[1])

    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(ask, *zip(*questions, strict=True)))

    db = sensebase.open()
    for (route, text), rows in zip(questions, answers, strict=True):
        expected = (db.tag if route == "tag" else db.lookup)(text).to_pylist()
        assert rows == [pytest.approx(row, abs=0.01) for row in expected]
    assert sum(map(bool, answers)) > len(marked)


def test_bad_input_is_refused_with_its_cause(ask):
    with pytest.raises(HTTPError, match="400") as unmarked:
        ask("lookup", "No word is marked.")
    assert "brackets" in json.load(unmarked.value)["detail"]
    with pytest.raises(HTTPError, match="422"):
        ask("tag", "bank " * 1000)
