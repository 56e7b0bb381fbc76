"""Each query of the cookbook gives what the page shows, and what plain Python and NumPy give."""

import re
import shutil
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import sensebase
from sensebase.output.tables import to_text
from tests.docs.manual import assert_shows, blocks, section, text_of
from tests.stores import cosines, one

QUESTIONS = re.findall(r"^## (.*)", text_of("sql-cookbook.md"), re.MULTILINE)


def ask(db, words):
    """The rows that answer the question with these words in it."""
    (question,) = (question for question in QUESTIONS if words in question)
    recipe = section("sql-cookbook.md", question)
    answer = db.sql(blocks(recipe, "sql")[0]).to_arrow_table()
    for shown in blocks(recipe, "text"):
        assert_shows(to_text(answer, 80), shown)
    return [tuple(row.values()) for row in answer.to_pylist()]


def close(rows):
    assert rows
    return [pytest.approx(tuple(row), abs=1e-4) for row in rows]


def tokens(db, where="true", **space):
    rows, matrix = db.vectors(where, **space)
    return [row | {"vector": vector} for row, vector in zip(rows.to_pylist(), matrix, strict=True)]


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return dict(sorted(groups.items()))


def mean(rows):
    return np.mean([row["vector"] for row in rows], axis=0)


def cosine(a, b):
    return cosines([a], [b]).item()


def marked(row):
    return f"{row['text'][: row['char_start']]}[{row['form']}]{row['text'][row['char_end'] :]}"


@pytest.fixture(scope="module")
def targets(demo):
    return tokens(demo, "is_target")


@pytest.fixture(scope="module")
def senses(targets):
    return {sense: mean(uses) for sense, uses in grouped(targets, "sense").items()}


def test_each_question_has_a_test_below():
    assert len(QUESTIONS) == Path(__file__).read_text().count("\ndef test_") - 1


def test_senses_by_genre(demo, sample):
    counts = Counter((row["sense"], row["genre"]) for row in sample if row["lemma"] == "bank")
    assert ask(demo, "by genre") == [
        (sense, *(counts[sense, genre] for genre in ("conversation", "fiction", "news")))
        for sense in sorted({sense for sense, _ in counts})
    ]


def test_preceding_words(demo, targets):
    lemmas = {(row["sentence_id"], row["position"]): row["lemma"] for row in tokens(demo)}
    assert dict(ask(demo, "just before")) == {
        sense: sorted({lemmas[u["sentence_id"], u["position"] - 1] for u in uses if u["position"]})
        for sense, uses in grouped(grouped(targets, "lemma")["plant"], "sense").items()
    }


def test_typical_examples(demo, targets, senses):
    cranes = grouped(grouped(targets, "lemma")["crane"], "sense")
    assert {example for _, example in ask(demo, "most typical")} == {
        marked(max(uses, key=lambda use: cosine(use["vector"], senses[use["sense"]])))
        for uses in cranes.values()
    }


def test_doubtful_labels(demo, targets, senses):
    fits = [(u["sense"], cosine(u["vector"], senses[u["sense"]]), marked(u)) for u in targets]
    assert ask(demo, "second look") == close(sorted(fits, key=lambda row: row[1])[:3])


def test_closest_senses(demo, senses):
    pairs = [(a, b) for a, b in combinations(senses, 2) if a.split("%")[0] == b.split("%")[0]]
    scored = [(a, b, cosine(senses[a], senses[b])) for a, b in pairs]
    assert ask(demo, "hardest") == close(sorted(scored, key=lambda row: -row[2])[:3])


def test_spread(demo, targets):
    spreads = [
        (lemma, len(uses), 1 - cosines([use["vector"] for use in uses], [mean(uses)]).mean())
        for lemma, uses in grouped(targets, "lemma").items()
    ]
    assert ask(demo, "vary most") == close(sorted(spreads, key=lambda row: -row[2])[:3])


def test_other_words(demo):
    query = one(demo, "SELECT embed('She is a [bright] student.')")
    others = [row for row in tokens(demo) if row["lemma"] != "bright"]
    scored = [(cosine(query, row["vector"]), marked(row)) for row in others]
    assert ask(demo, "used like") == close(sorted(scored, reverse=True)[:3])


def test_nearest_sense(demo):
    query = one(demo, "SELECT embed('A [heron] waded by.', model := 'minilm')")
    senses = grouped(tokens(demo, "is_target", model="minilm"), "sense")
    scored = [(sense, cosine(query, mean(uses))) for sense, uses in senses.items()]
    assert ask(demo, "known sense") == close(sorted(scored, key=lambda row: -row[1])[:2])


def test_nearest_neighbours(demo, targets):
    everything, expected = tokens(demo), []
    for sense, uses in grouped(grouped(targets, "lemma")["bank"], "sense").items():
        scores = cosines([use["vector"] for use in uses], [row["vector"] for row in everything])
        nearest = [everything[place]["sense"] for place in scores.argsort()[:, -2]]
        expected.append((sense, len(uses), nearest.count(sense)))
    assert ask(demo, "nearest neighbour") == expected


def test_clusters_against_gold(demo, targets, follow, tmp_path, monkeypatch):
    monkeypatch.setenv("SENSEBASE_STORE", str(shutil.copytree(demo.path, tmp_path / "copy")))
    follow(text_of("sql-cookbook.md"))
    gold = {use["token_id"]: use["sense"] for use in targets}
    counts = Counter((gold[use["token_id"]], use["cluster"]) for use in demo.induce("bank", k=3))
    assert ask(sensebase.open(), "induced clusters") == [
        (sense, *(counts[sense, cluster] for cluster in (1, 2, 3)))
        for sense in sorted({sense for sense, _ in counts})
    ]


def test_the_papers_analyses_give_the_figures_of_the_commands(db, sample, stand_ins):
    def rows(title):
        query = blocks(section("sql-cookbook.md", title), "sql")[0].replace("'ADV'", "'NOUN'")
        return db.sql(query.replace("n >= 10", "n >= 1").replace(":= 6", ":= 12")).fetchall()

    model = str(stand_ins / "google-bert/bert-base-cased")
    db.ingest(sample, corpus="semcor", model=model, layers="11-12")
    db.ingest(
        [row | {"text": f"So {row['text']}"} for row in sample[::3]],
        corpus="all",
        model=model,
        layers="11-12",
    )
    total, *parts = db.wsd(train="semcor", test="all")
    assert rows("Disambiguation by the nearest sense") == close(
        [(total["n"], total["answered"], total["f1"])]
    )
    verbs = next(part for part in parts if part["pos"] == "VERB")
    right = sum(n * accuracy for _, n, accuracy in rows("The verbs that it gets wrong most often"))
    assert 100 * right / verbs["n"] == pytest.approx(verbs["recall"])
    scores = db.induce(method="kmeans", corpus="semcor", pos="NOUN", seeds=1)[0]
    assert rows("Sense induction by k-means") == close(
        [(scores["groups"], scores["accuracy"], scores["ari"])]
    )
    layers = db.geometry(corpus="all", layers="all")
    assert rows("Geometry by layer") == close(
        [(r["layer"], r["mev"], r["anisotropy"]) for r in layers]
    )

    news = [str(stand_ins / f"news.{code}.txt") for code in ("en", "de")]
    db.ingest(
        news,
        corpus="news",
        parallel=True,
        model=model,
        tokens="none",
        pool="cls",
        layers="1,4,8,12",
    )
    pairs = db.similarity(pairs="en-de", layers="1,4,8,12")
    assert rows("Similarity of translations") == close(
        [(r["layer"], r["score"]) for r in pairs if r["a"] == "en"]
    )

    def assert_spelt_out(result, figures, keys=("layer",), only=None):
        """The query that --show-sql prints before the call gives the same figures."""
        (query,) = (query for query in result.queries if "model := model" in query)
        spelt_out = db.sql(query).to_arrow_table().to_pylist()
        given = [row for row in result if (only or {}).items() <= row.items()]
        found, expected = (
            sorted(tuple(row[name] for name in (*keys, *figures)) for row in part)
            for part in (spelt_out, given)
        )
        assert found == close(expected)

    both = {"layers": "11-12"}
    assert_spelt_out(pairs, ["score"], keys=("layer", "a"))
    assert_spelt_out(layers, ["n", "mev", "anisotropy"])
    assert_spelt_out(db.geometry(corpus="all", by="lemma"), ["mev", "self_sim"], ("lemma", "pos"))
    scores = db.induce(method="kmeans", corpus="semcor", seeds=2, **both)
    assert_spelt_out(scores, ["accuracy", "ari"], only={"method": "kmeans", "pos": "ALL"})
    scores = db.wsd(train="semcor", test="all", **both)
    overall = {name: total[name] for name in ("method", "dataset", "pos")}
    assert_spelt_out(scores, ["n", "answered", "f1"], only=overall)
