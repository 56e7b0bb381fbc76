"""The page's questions give the library's answers."""

import io
import logging
import threading
from concurrent.futures import CancelledError
from contextvars import Context

import numpy as np
import pyarrow.parquet as pq
import pytest

from sensebase.explorer.languages import compare_languages
from sensebase.explorer.lookup import mark
from sensebase.explorer.wording import on_the_page
from sensebase.messages import WHOLE_TABLE, listening, option
from sensebase.progress import abandoned
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Request
from tests import stores
from tests.analysis.cca.stores import add_sentence_vectors, add_text
from tests.explorer.serving import MARKUP, serving

BANK = {"text": "😀 She sat on the bank.", "span": [17, 21]}
MARKED = "😀 She sat on the [bank]."


def test_the_overview_lists_what_can_be_chosen(client, tiny_model):
    overview = client.get("/api/store").json()
    assert overview["models"] == [
        {"name": tiny_model, "embeds": True, "dimension": 32, "layers": [2, 3], "pools": {}},
        {"name": "m", "embeds": False, "dimension": 8, "layers": [], "pools": {"cls": [1, 2]}},
    ]
    assert [(c["name"], c["tagged"]) for c in overview["corpora"]] == [("c", 7), ("parallel", 0)]
    assert overview["parallel"][0]["languages"] == ["da", "de", "es", "fr", "nl", "sv"]


def test_words_are_found_at_code_points(client):
    assert client.ask("words", text="😀 𝒜b, bank's")["words"] == [[2, 4], [6, 10], [10, 12]]


@pytest.mark.parametrize("text", ["a [sic] bank", "]a[ bank [", r"a\[b\] bank \ ["])
def test_a_sentences_own_brackets_mark_nothing(text):
    span = Span(text.index("bank"), text.index("bank") + 4)
    assert parse_marked(mark(text, span.start, span.end)) == Passage(text, [span])


def test_examples_of_senses_have_whole_words(db, tiny_model):
    text = "riverside " * 9 + "a [bank] a" + " riverside" * 9
    records = [{"text": text + "!" * n, "lemma": "bank", "sense": "river"} for n in range(3)]
    db.ingest(records, corpus="c", model=tiny_model, progress=False)
    with serving(db) as client:
        example = client.ask("senses", **BANK)["senses"][0]["example"]
    assert set(example.split()) == {"…", "riverside", "a", "[bank]"}


def test_senses_are_those_of_lookup(client, store):
    answer = client.ask("senses", **BANK, layer=2, method="centroid")
    ranked = store.lookup(MARKED, layer=2, method="centroid")
    for sense, expected in zip(answer["senses"], ranked, strict=True):
        assert sense.pop("citation") == "c"
        assert sense.pop("example").strip("… ") in expected.pop("example")
        assert sense == expected
    assert {sense["gloss"] for sense in answer["senses"]} == {"land beside water", None}


def test_lookup_starts_on_the_method_of_the_command(client, store, db):
    assert client.ask("method")["method"] == "best"
    senses = client.ask("senses", **BANK)["senses"]
    assert [sense["confidence"] for sense in senses] == store.lookup(MARKED)["confidence"]
    stores.fill(db)
    with serving(db) as without_a_dictionary:
        assert without_a_dictionary.ask("method")["method"] == "centroid"


def test_the_notes_of_a_query_are_no_warnings(client):
    answer = client.ask("sql", query="FROM similarity(model := 'm', layer := 1, metric := 'cka')")
    assert answer["notes"]
    assert not {*answer["notes"]} & {*answer["notices"]}


def test_neighbors_are_the_librarys_cut_at_their_word(client, store):
    uses = client.ask("neighbors", **BANK, k=500)["uses"]
    expected = store.neighbors(MARKED, k=500)
    assert [use["token_id"] for use in uses] == expected["token_id"]
    assert [use["word"] for use in uses] == expected["form"]
    assert [use["before"] + use["word"] + use["after"] for use in uses] == expected["text"]


def test_neighbors_can_be_narrowed(client):
    tagged = client.ask("neighbors", **BANK, among="tagged")["uses"]
    assert sorted(use["word"] for use in tagged) == [*["bank"] * 4, "banks", "banks", "גדת"]


@pytest.mark.parametrize(
    ("text", "worded"),
    [
        (f"Check it, {option('corpus')} and {option('where')}.", "Check it, “Corpus”."),
        (f"None. {option('transform', 'none')} is raw. Go on.", "None. Go on."),
        (f"It is 0.5 off. For more: {option('seed', 'N')}", "It is 0.5 off."),
        (f"The glosses are in the data: {WHOLE_TABLE}.", ""),
        (f"{option('exact', True)} compares them.", "“Search: exact” compares them."),
        (f"Try {option('layers', 9)}.", "Try “Layer: 9”."),
    ],
    ids=range(6),
)
def test_a_message_names_only_the_pages_controls(text, worded):
    assert (
        on_the_page(text, "store", {"corpus": "Corpus", "exact": "Search", "layer": "Layer"})
        == worded
    )


def test_a_download_holds_the_rows_that_were_shown(client):
    def download(shown, query):
        question = {"query": query, "format": "json", "result": shown["result"]}
        return client.post("/api/download", json=question)

    small, large = (f"SELECT uuid()::TEXT AS id FROM range({rows})" for rows in (3, 4500))
    for query, count in ((small, 3), (large, 4500)):
        shown = client.ask("sql", query=query)
        rows = [[row["id"]] for row in download(shown, query).json()]
        assert (rows[:50], len(rows)) == (shown["rows"], count)
        assert [[row["id"]] for row in download(shown, query).json()] == rows
    client.ask("sql", query="SELECT 1")
    assert "Run the query again" in download(shown, large).json()["error"]


def test_a_result_that_fails_midway_is_never_downloaded_in_part(db):
    query = "SELECT if(i < 900000, i, error('Out of range.')) FROM range(1000000) t(i)"
    with serving(db) as client:
        question = {"query": query, "result": client.ask("sql", query=query)["result"]}
        assert "Out of range" in client.refusal("download", **question, format="parquet")
        assert "Run the query again" in client.refusal("download", **question, format="parquet")


def test_small_numbers_and_intervals_show_as_duckdb_writes_them(client):
    numbers = client.ask("sql", query="SELECT unnest([0.000269, 0.5, 0]::DOUBLE[])")["rows"]
    assert numbers == [["0.000269"], ["0.500"], ["0.000"]]
    spans = "['1 day', '0 s', '14 months 2 days 3.5 s', '-13 months -90 minutes', '100 hours']"
    query = f"SELECT i, i::TEXT FROM (SELECT unnest({spans})::INTERVAL AS i)"
    ours, theirs = zip(*client.ask("sql", query=query)["rows"], strict=True)
    assert ours == theirs


def test_lemmas_are_suggested_by_prefix(client):
    assert [row["lemma"] for row in client.ask("lemmas", prefix="banks")["lemmas"]] == ["bank"]
    assert client.ask("lemmas")["lemmas"][0] == {
        "lemma": "bank",
        "uses": 6,
        "senses": 3,
        "is_form": False,
    }
    assert [row["lemma"] for row in client.ask("lemmas", prefix="RI")["lemmas"]] == ["river"]
    assert client.ask("lemmas", prefix="%'")["lemmas"] == []


def test_the_map_has_the_points_of_plot_and_the_clusters_of_induce(client, store):
    answer = client.ask("map", lemma="bank", method="pca", layer=2)
    points = store.plot("bank", method="pca", layer=2, transform="auto")
    for column in ("token_id", "x", "y"):
        assert [use[column] for use in answer["uses"]] == pytest.approx(points[column])
    assert [(sense["name"], sense["rows"]) for sense in answer["senses"]] == [
        ("money", [2, 3, 4]),
        ("river", [0, 1]),
        (f"money{MARKUP}", [5]),
    ]
    clusters = client.ask("clusters", lemma="bank", k=2)["groups"]
    found = {token: cluster["label"] for cluster in clusters for token in cluster["tokens"]}
    assert found == {use["token_id"]: use["label"] for use in store.induce("bank", k=2)}


@pytest.mark.parametrize("metric", ["pwcca", "retrieval"])
def test_languages_have_the_scores_of_similarity_and_the_tree_of_tree(client, store, metric):
    options = {"model": "m", "layer": 1, "metric": metric}
    answer = client.ask("languages", **options)
    place = answer["languages"].index
    for row in store.similarity(**options, progress=False):
        a, b = place(row["a"]), place(row["b"])
        assert answer["scores"][a][b] == pytest.approx(row["score"])
        assert answer["baselines"][a][b] == pytest.approx(row["baseline"])
    assert answer["newick"] == store.tree(**options, progress=False)[0]["newick"]


def test_a_warning_comes_with_a_remembered_answer_too(client):
    for _ in range(2):
        (notice,) = client.ask("languages", model="m", languages=["da", "sv"])["notices"]
        assert "60 rows are few for 8 dimensions" in notice


def test_a_comparison_stops_once_abandoned(store):
    context, unwanted = Context(), threading.Event()
    context.run(abandoned.set, unwanted)
    assert context.run(compare_languages, store, model="m", layer=None)["n"] == 60
    unwanted.set()
    with pytest.raises(CancelledError):
        context.run(compare_languages, store, model="m", layer=None)


def test_another_threads_warnings_are_not_collected():
    warn = logging.getLogger("sensebase.test").warning
    notices = []
    with listening(notices.append, thread_only=True):
        other = threading.Thread(target=warn, args=["theirs"])
        other.start()
        other.join()
        warn("ours")
    assert notices == ["ours"]


def test_constant_vectors_have_no_scores_and_no_tree(db):
    add_text(db, ["de", "en"], range(30))
    add_sentence_vectors(db, dict.fromkeys(["de", "en"], np.ones((30, 2))), layer=0)
    with serving(db) as client:
        answer = client.ask("languages")
    assert (answer["tree"], answer["scores"]) == (None, [[None, None], [None, None]])
    assert any("undefined" in note for note in answer["notes"])


def test_every_example_gives_rows(client):
    schema = client.get("/api/schema").json()
    assert len(schema["examples"]) == 5
    for example in schema["examples"]:
        assert client.ask("sql", query=example["query"])["rows"], example["title"]
    views = {view["name"]: view["columns"] for view in schema["views"]}
    assert views["embeddings"][-1] == {"name": "vector", "type": "FLOAT[]"}


def test_embed_in_sql_is_the_librarys(client, store):
    query = "SELECT embed(repeat('a ', i) || '[bank]') AS v FROM range(20) t(i) ORDER BY i"
    found = client.post("/api/download", json={"query": query, "format": "json"}).json()
    expected = [vector for (vector,) in store.sql(query).fetchall()]
    np.testing.assert_allclose([row["v"] for row in found], expected, atol=1e-4)


def test_a_preview_keeps_what_json_would_spoil(client):
    answer = client.ask("sql", query="SELECT 9007199254740993 AS a, 'nan'::FLOAT AS a, NULL, ''")
    assert answer["rows"] == [["9007199254740993", "nan", None, ""]]


def test_downloads_hold_every_row_and_no_formula(client):
    query = "SELECT i, '=1+1' AS text FROM range(3000) t(i)"
    csv = client.post("/api/download", json={"query": query, "format": "csv"}).text
    assert csv.splitlines() == ["i,text", *(f"{i},'=1+1" for i in range(3000))]
    parquet = client.post("/api/download", json={"query": query, "format": "parquet"}).content
    assert pq.read_table(io.BytesIO(parquet))["text"].to_pylist() == ["=1+1"] * 3000


@pytest.mark.parametrize(
    ("path", "question", "cause"),
    [
        ("senses", {"text": "bank", "span": [2, 9]}, "no word from 2 to 9"),
        ("senses", {"text": r"a\bank", "span": [2, 6]}, "follows a backslash"),
        ("senses", BANK | {"model": "/etc"}, "no model named '/etc'"),
        ("senses", BANK | {"layer": 1}, "only at 2"),
        ("neighbors", BANK | {"where": "true"}, "Cannot use where"),
        ("neighbors", BANK | {"k": 10**6}, "Cannot use k"),
        ("words", {"text": "a" * 10_001}, "at most 10000 characters"),
        ("words", {"text": "a" * 10**6}, "bytes long"),
        ("use", {"token": 10**9}, "no token 1000000000"),
        ("map", {"lemma": "banks"}, "Try: bank"),
        ("map", {"lemma": "bank", "out": "map.png"}, "Cannot use out"),
        ("clusters", {"lemma": "bank", "save": "set"}, "Cannot use save"),
        ("languages", {"model": "m", "languages": ["da"]}, "two languages or more"),
        ("sql", {"query": "SELECT nothing FROM tokens"}, '"nothing" not found'),
        ("sql", {"query": "SELECT embed('no mark')"}, "No word is marked"),
        ("download", {"query": "SELECT 1", "format": "/../x"}, "Cannot use format"),
    ],
)
def test_a_mistake_is_named(client, path, question, cause):
    assert cause in client.refusal(path, **question)


def test_vectors_from_elsewhere_are_explored_by_token_and_new_commits_show(db):
    ids = stores.fill(db)
    with serving(db) as client:
        assert "computed elsewhere" in client.refusal("neighbors", **BANK)
        use = client.ask("use", token=int(ids[4]))
        word = {"text": use["text"], "span": [use["start"], use["end"]], "token": int(ids[4])}
        found = client.ask("neighbors", **word, k=1)
        cosines = stores.cosines(stores.vectors_for(ids[4:5]), stores.vectors_for(ids))[0]
        assert found["uses"][0]["token_id"] == ids[np.argsort(-cosines)[1]]
        assert found["notices"] == []

        assert len(client.ask("map", lemma="bank", method="pca")["uses"]) == 5
        db.ingest([{"text": "A [bank].", "lemma": "bank"}], corpus="d", progress=False)
        unfinished = Request("m", layers=[1], corpus="d")
        Log(db.path).commit(lambda state: Change("embed", [unfinished]))
        assert "1 of the 6" in client.ask("map", lemma="bank", method="pca")["notices"][0]
        assert "Unfinished" in client.ask("neighbors", **word)["notices"][0]
        answer = client.ask("sql", query="SELECT count(*) FROM embeddings")
        assert "Unfinished" in answer["notices"][0]
