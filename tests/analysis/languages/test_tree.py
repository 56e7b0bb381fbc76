import json
import re
from pathlib import Path

import numpy as np
import pytest

from sensebase import InputError, ModelError, QueryError
from sensebase.analysis.languages.phylogeny import read_newick
from tests.analysis.cca import textbook
from tests.analysis.cca.stores import FAMILY, add_sentence_vectors, add_text

GLOTTOLOG = Path(__file__).parents[3] / "examples" / "glottolog.nwk"


def clades(newick):
    return {frozenset(clade.leaves) for clade in read_newick(newick, "tree").clades()}


def distance(row):
    """Between the two leaves of the first cherry."""
    return 2 * float(re.search(r":([\d.]+)", row["newick"])[1])


def add_texts(db, texts):
    records = [
        {"text": text, "language": language, "parallel_id": str(row)}
        for language, rows in texts.items()
        for row, text in enumerate(rows)
    ]
    db.ingest(records, corpus="c", progress=False)


def test_every_measure_recovers_the_tree_that_made_the_data(db, family):
    for metric in textbook.MEASURES:
        (row,) = db.tree(metric=metric, reference=FAMILY)
        assert clades(row["newick"]) == clades(FAMILY)
        assert (row["layer"], row["quartet_distance"], row["n"]) == (2, 0, 200)


def test_the_distance_is_one_less_the_mean_of_both_directions(db, family):
    x, y = family[2]["da"], family[2]["fr"]
    expected = 1 - (textbook.pwcca(x, y) + textbook.pwcca(y, x)) / 2
    assert distance(db.tree(languages="fr,da")[0]) == pytest.approx(expected, abs=1e-5)


def test_a_constant_layer_has_no_tree(db, family, tmp_path):
    result = db.tree(layers="0-1", reference=FAMILY, bootstrap=2)
    assert (result["newick"][0], result["quartet_distance"]) == (None, [None, 0])
    assert len(result.drawings) == 1
    with pytest.raises(QueryError, match="undefined at m, layer 0"):
        db.tree(layer=0, plot=tmp_path / "tree.png")


def test_both_trees_are_pruned_to_the_shared_languages(db, family):
    result = db.tree(reference="((dan,deu),sv,(es,(fr,it)));")
    # Of the five quartets, the two with da, de and sv are wrong.
    assert result["quartet_distance"] == [2 / 5]
    assert "lacks nl," in result.notes[0]


def test_support_is_high_for_a_real_clade_and_low_for_an_accident(db):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(200, 6))
    vectors = {
        code: root + rng.normal(size=root.shape) for code in ["da", "de", "el", "es", "fi", "hu"]
    }
    vectors["sv"] = vectors["da"] + 0.3 * rng.normal(size=root.shape)
    add_text(db, vectors, range(200))
    add_sentence_vectors(db, vectors)
    (newick,) = db.tree(bootstrap=20)["newick"]
    assert re.search(r"\(da:[\d.]+,sv:[\d.]+\)100:", newick)
    assert min(map(int, re.findall(r"\)(\d+):", newick))) < 70
    assert db.tree(bootstrap=20)["newick"] == [newick]


def test_mistakes_are_named(db, family, tmp_path):
    (tmp_path / "binary.nwk").write_bytes(b"\x80\xff")
    for options, error, message in [
        ({"reference": tmp_path / "none.nwk"}, InputError, "There is no file or folder"),
        ({"reference": tmp_path / "binary.nwk"}, InputError, "not UTF-8"),
        ({"reference": "((Danish,Swedish),(es,fr));"}, InputError, "has 2 of.*language codes"),
        ({"reference": "(da,sv,es,fr);"}, InputError, "needs two pairs"),
        ({"reference": "((da,dan),(es,fr),sv);"}, InputError, "da more than once"),
        ({"bootstrap": -1}, InputError, "bootstrap= is -1"),
        ({"bootstrap": 5, "where": "parallel_id::INT < 11"}, QueryError, "distinct"),
        ({"metric": "jaccard"}, InputError, "pwcca"),
        ({"overlap": "word", "metric": "cka"}, InputError, "jaccard or count"),
        ({"overlap": "word", "layer": 1}, InputError, "only the text"),
        ({"overlap": "letters"}, InputError, "'letters'"),
        ({"overlap": "subword"}, ModelError, "no tokenizer"),
    ]:
        with pytest.raises(error, match=message):
            db.tree(**options)


def test_the_shell_draws_the_tree_unless_asked_for_data(cli, db, family, tmp_path):
    options = ["--layers", "1-2", "--reference", GLOTTOLOG, "--bootstrap", 2]
    shown = cli("tree", *options, "--plot", tmp_path / "tree.svg").out
    rows = json.loads(cli("tree", *options, "--format", "json").out)
    assert list(rows[0])[:3] == ["layer", "newick", "quartet_distance"]
    assert all(row["newick"] in shown for row in rows)
    assert shown.count("── sv\n") == 2
    assert (tmp_path / "tree.svg").read_text().count("quartet distance 0.00") == 2
    assert "── sv" in repr(db.tree())
    assert "<pre>" in db.tree()._repr_html_()


@pytest.mark.parametrize(
    ("unit", "metric", "similarity"),
    [
        ("word", None, 1 / 6),  # {ab, cd, cd., é} and {ab, Cd, x}
        ("word", "count", 1 / 4),  # of the larger vocabulary
        ("char", None, 4 / 9),  # {a, b, c, d, ., é, space} and {a, b, C, d, x, space}
    ],
)
def test_overlap_by_hand(db, unit, metric, similarity):
    add_texts(db, {"en": ["ab cd  ab", "cd. é", "untranslated"], "de": ["ab Cd", "x"]})
    result = db.tree(overlap=unit, metric=metric)
    assert distance(result[0]) == pytest.approx(1 - similarity, abs=1e-5)
    assert (result[0]["n"], result[0]["layer"], result[0]["overlap"]) == (2, None, unit)
    assert "1 of 3 rows are dropped" in result.notes[0]


def test_overlap_reads_both_sentences_of_a_pair_and_needs_no_alignment(db):
    pairs = [("en", "a", "é"), ("en", "b", None), ("fr", "c", "e\u0301")]
    records = [{"language": code, "text": one, "text_pair": two} for code, one, two in pairs]
    db.ingest(records, corpus="c")
    result = db.tree(overlap="word", bootstrap=2)
    assert distance(result[0]) == pytest.approx(3 / 4)
    assert "not parallel (1 to 2 sentences" in result.notes[0]


def test_subwords_come_from_a_folder_or_a_stored_name_and_unknowns_are_not_shared(db, tiny_model):
    add_texts(db, {"en": ["the xy 中"], "de": ["the xz ж"]})
    with pytest.raises(InputError, match="needs a tokenizer"):
        db.tree(overlap="subword")
    # {the, x, ##y} and {the, x, ##z}
    assert distance(db.tree(overlap="subword", model=tiny_model)[0]) == pytest.approx(2 / 4)
    db.embed(tiny_model, name="tiny", progress=False)
    (row,) = db.tree(overlap="subword")
    assert (row["model"], distance(row)) == ("tiny", pytest.approx(2 / 4))


def test_overlap_support_falls_when_a_clade_rests_on_one_row(db):
    rows = {"da": "a", "sv": "a", "fi": "b", "hu": "c", "et": "d"}
    texts = {code: [f"{word} {code}"] * 30 for code, word in rows.items()}
    texts["fi"][0] = texts["hu"][0] = "rare"
    add_texts(db, texts)
    (newick,) = db.tree(overlap="word", bootstrap=200)["newick"]
    assert re.search(r"sv:[\d.]+\)100:", newick)
    # A given row is in 1 - (29/30)^30 = 64% of resamples.
    assert int(re.search(r"hu:[\d.]+\)(\d+):", newick)[1]) == pytest.approx(64, abs=9)


def test_the_example_reference_is_the_public_one(shared):
    public = (shared / "data" / "glottolog.nwk").read_text()
    assert clades(GLOTTOLOG.read_text()) == clades(public)


def test_a_tie_is_named_and_gets_no_support(db):
    rows = {"da": "a", "sv": "a", "ar": "b", "th": "c", "zh": "d"}
    add_texts(db, {code: [f"{word} {code}"] * 5 for code, word in rows.items()})
    result = db.tree(overlap="word", bootstrap=10)
    assert sorted(map(int, re.findall(r"\)(\d+):", result["newick"][0]))) == [0, 0, 100]
    assert re.search(r"da\+sv.* tie, so they join in an arbitrary order", result.notes[-1])
    assert not any("tie" in note for note in db.tree(overlap="word", languages="da,sv,zh").notes)


def test_a_reference_may_name_scripts(db, family):
    result = db.tree(reference="((dan_Latn,swe_Latn),Old_Norse,(spa_Latn,'fra_Latn'));")
    assert result["quartet_distance"] == [0]
    assert "lacks de, nl," in result.notes[0]
