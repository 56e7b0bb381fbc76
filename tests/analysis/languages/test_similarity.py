import json
import re

import numpy as np
import pytest

from sensebase import InputError, QueryError
from sensebase.analysis.cca import formulas as cca
from tests.analysis.cca import textbook
from tests.analysis.cca.stores import add_sentence_vectors, add_text, evolved


def test_every_measure_in_both_directions(db, family):
    for metric, plain in textbook.MEASURES.items():
        result = db.similarity(languages="sv,deu", metric=metric, layer=1)
        assert [(row["a"], row["b"], row["n"]) for row in result] == [
            ("sv", "de", 200),
            ("de", "sv", 200),
        ]
        for row in result:
            expected = plain(family[1][row["a"]], family[1][row["b"]])
            assert row["score"] == pytest.approx(expected, abs=1e-5)
            assert row["baseline"] < row["score"] / 2


def test_all_pairs_whiten_each_language_once_and_share_a_baseline(db, family, monkeypatch):
    calls, centred = [], cca.centred
    monkeypatch.setattr(cca, "centred", lambda vectors: calls.append(1) or centred(vectors))
    result = db.similarity()
    assert (len(result), len(calls), set(result["layer"])) == (30, 6, {2})
    assert result["baseline"] == pytest.approx([0.85 * np.sqrt(8 / 200)] * 30, abs=0.025)
    assert len(set(result["baseline"])) == 2


def test_chosen_pairs(db, family):
    result = db.similarity(pairs=["da-sv", ("da", "fr"), "sv-da"])
    assert [row["a"] + row["b"] for row in result] == ["dasv", "svda", "dafr", "frda"]


def test_a_constant_layer_has_a_note_and_no_number(db, family):
    result = db.similarity(languages=["da", "sv"], layers="0-1")
    assert [row["score"] is None for row in result] == [True, True, False, False]
    assert result["baseline"][:2] == [None, None]
    assert any("undefined at m, layer 0" in note for note in result.notes)


def test_rows_pair_by_id_and_missing_ones_are_counted(db):
    vectors = evolved()
    add_text(db, ["da"], range(200))
    add_text(db, ["sv"], range(189, -1, -1))
    add_sentence_vectors(db, vectors, where="NOT (language = 'da' AND parallel_id::INT < 5)")
    result = db.similarity()
    expected = textbook.pwcca(vectors["da"][5:190], vectors["sv"][5:190])
    assert (result[0]["n"], result[0]["score"]) == (185, pytest.approx(expected, abs=1e-5))
    assert result.notes[1].startswith("15 of 200 rows are dropped")
    assert result.notes[1].endswith("10 in sv, 5 in da.")


def test_rows_pair_only_within_a_corpus(db):
    first, second = evolved(seed=1), evolved(seed=2)
    for corpus, languages, vectors in (
        ("c", ["da", "sv"], first),
        ("d", ["sv", "da"], second),
        ("e", ["fr"], first),
    ):
        add_text(db, languages, range(200), corpus)
        add_sentence_vectors(db, vectors, corpus=corpus)
    both = db.similarity(languages="da,sv")
    stacked = (np.vstack([first[code], second[code]]) for code in ("da", "sv"))
    assert both[0]["score"] == pytest.approx(textbook.pwcca(*stacked), abs=1e-5)
    assert any("200 from c, 200 from d" in note for note in both.notes)
    assert db.similarity(corpus="d")["n"] == [200, 200]
    with pytest.raises(QueryError, match="within a corpus"):
        db.similarity(languages="da,fr")


def test_two_sentences_for_one_row_are_refused_until_one_is_chosen(db, family):
    db.ingest([{"text": "again", "language": "sv", "parallel_id": "7"}], corpus="c")
    for call in (db.similarity, db.tree, lambda: db.tree(overlap="word")):
        with pytest.raises(QueryError, match="2 sentences of c in sv have the parallel_id '7'"):
            call()
    assert db.similarity(languages="da,sv", where="text <> 'again'")["n"] == [200, 200]


def test_a_language_without_vectors_is_left_out_unless_it_was_asked_for(db, family, caplog):
    add_text(db, ["fi"], range(200))
    assert "fi" not in db.similarity()["a"]
    assert "no vectors for fi" in caplog.text
    with pytest.raises(QueryError, match="no vectors for fi"):
        db.similarity(languages="da,sv,fi")


def test_models_are_compared_on_the_rows_they_share(db, family):
    narrow = evolved(width=4)
    add_sentence_vectors(db, narrow, model="other", where="parallel_id::INT < 90")
    result = db.similarity(languages="da,sv", model=["m", "other"], layer=1)
    expected = [textbook.pwcca(v["da"][:90], v["sv"][:90]) for v in (family[1], narrow)]
    assert result["score"][::2] == pytest.approx(expected, abs=1e-5)
    assert result["model"] == ["m", "m", "other", "other"]


def test_the_pooling_chooses_the_vectors(db, family):
    means = evolved(seed=9)
    add_sentence_vectors(db, means, pool="mean")
    score = db.similarity(languages="da,fr", pool="mean")[0]["score"]
    assert score == pytest.approx(textbook.pwcca(means["da"], means["fr"]), abs=1e-5)


def test_mistakes_are_named(db, family, tmp_path):
    for options, error, message in [
        ({"languages": "da"}, QueryError, "two languages or more"),
        ({"languages": "da,x'y"}, QueryError, "x'y.*It has: da, de"),
        ({"languages": ""}, InputError, "names no language"),
        ({"pairs": "da"}, InputError, "not a pair"),
        ({"pairs": "da-dan"}, InputError, "not a pair"),
        ({"pairs": "da-sv", "languages": "da,sv"}, InputError, "not both"),
        ({"layer": 1, "layers": 2}, InputError, "not both"),
        ({"where": "parallel_id::INT < 8"}, QueryError, "8 rows for 8"),
        ({"where": "language = 'da' OR parallel_id = '1'"}, QueryError, "199 of 200 rows"),
        ({"corpus": "nope"}, QueryError, "no corpus"),
        ({"layer": 0, "plot": tmp_path / "a.png"}, QueryError, "nothing to draw"),
    ]:
        with pytest.raises(error, match=message):
            db.similarity(**options)


@pytest.mark.parametrize(
    ("options", "drawn"),
    [
        (["--layers", "all", "--pairs", "da-sv,da-fr"], ["da–sv", "da–fr", "shuffled rows"]),
        (["--layers", "all"], ["each pair", "their mean"]),
        (["--layer", "1"], ["layer 1; shuffled", "nl"]),
    ],
)
def test_plots_from_the_shell(cli, family, tmp_path, options, drawn):
    run = cli(
        "similarity", *options, "--plot", tmp_path / "a.svg", "--format", "json", "--show-sql"
    )
    assert list(json.loads(run.out)[0])[:6] == ["layer", "a", "b", "score", "baseline", "n"]
    assert "FROM similarity(" in run.err
    picture = (tmp_path / "a.svg").read_text()
    assert [text for text in drawn if text not in picture] == []


def test_missing_vectors_come_with_a_narrow_command(db, family):
    add_text(db, ["da", "sv", "fr"], range(200), "my news")
    add_sentence_vectors(db, family[1], corpus="my news")
    add_sentence_vectors(db, family[2], model="other", layer=2, corpus="my news")
    with pytest.raises(QueryError) as raised:
        db.similarity(languages="da,sv", corpus="my news", model=["m", "other"], layer=2)
    assert (
        "add them: db.embed(model='m', tokens='none', pool='cls',"
        """ layers='2', corpus='my news', where="language IN ['da', 'sv']")"""
    ) in str(raised.value)


def test_the_matrix_says_which_way_it_reads(db, family, tmp_path):
    db.similarity(plot=tmp_path / "a.svg")
    assert re.findall(r"(?:>|<!-- )(from|to)(?:<| -->)", (tmp_path / "a.svg").read_text())


def test_mean_pooling_answers_where_it_is_all_there_is(db):
    vectors = evolved()
    add_text(db, vectors, range(200))
    with pytest.raises(QueryError, match="model='NAME', tokens='none', pool='cls'"):
        db.similarity()
    add_sentence_vectors(db, vectors, pool="mean")
    row = db.similarity(languages="da,fr")[0]
    expected = textbook.pwcca(vectors["da"], vectors["fr"])
    assert (row["pooling"], row["score"]) == ("mean", pytest.approx(expected, abs=1e-5))
    assert db.tree()["pooling"] == ["mean"]
    add_sentence_vectors(db, evolved(seed=1), pool="cls")
    assert db.tree()["pooling"] == ["cls"]
