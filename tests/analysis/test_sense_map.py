import json
import threading

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances
from threadpoolctl import threadpool_info, threadpool_limits

from sensebase.analysis.sense_map import pca, tsne
from sensebase.errors import InputError, QueryError
from tests.analysis.geometry.corpus import add_clustered, add_uses

FOOT = [
    ("foot", "NOUN", ["body"], 12),
    ("foot", "NOUN", ["unit"], 8),
    ("oak", "NOUN", ["tree"], 3),
]


@pytest.fixture
def uses(db):
    return add_uses(db, FOOT)


@pytest.fixture
def vectors(db, uses):
    return add_clustered(db, uses)


def legend(result):
    return [text.get_text() for text in result.figure.legends[0].get_texts()]


def points(result):
    return np.column_stack([result["x"], result["y"]])


def foot_rows(uses):
    return [row for row, use in enumerate(uses) if use["word"][0] == "foot"]


def test_pca_matches_scikit_learn(db, uses, vectors):
    result, rows = db.plot("Foot", method="pca"), foot_rows(uses)
    reference = PCA(2).fit(vectors[rows])
    np.testing.assert_allclose(points(result), reference.transform(vectors[rows]), atol=1e-6)
    assert f"{reference.explained_variance_ratio_[0]:.0%}" in result.figure.axes[0].get_xlabel()
    assert result["token_id"] == [uses[row]["id"] for row in rows]
    assert result["text"] == [f"the [foot] {row}" for row in rows]


def test_tsne_keeps_senses_together_and_repeats_under_a_seed(db, vectors, tmp_path):
    result = db.plot("foot", out=tmp_path / "a.png")
    nearest = pairwise_distances(points(result)).argsort(axis=1)[:, 1]
    assert [result["sense"][row] for row in nearest] == result["sense"]
    db.plot("foot", out=tmp_path / "b.png")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert db.plot("foot", seed=1)["x"] != result["x"]


def test_each_panel_draws_each_sense_in_its_legend_colour(db, uses, vectors):
    add_clustered(db, uses, layer=0, seed=1)
    result = db.plot("foot", layers="all", method="pca")
    assert [panel.get_title("left") for panel in result.figure.axes] == ["m, layer 0", "m, layer 1"]
    assert legend(result) == ["body (12 uses)", "unit (8 uses)"]
    keys = result.figure.legends[0].legend_handles
    for layer, panel in enumerate(result.figure.axes):
        for sense, key, dots in zip(("body", "unit"), keys, panel.collections, strict=True):
            rows = [[r["x"], r["y"]] for r in result if (r["layer"], r["sense"]) == (layer, sense)]
            assert dots.get_offsets().tolist() == rows
            red_green_blue = bytes.fromhex(key.get_color()[1:])
            assert dots.get_facecolor()[0, :3] * 255 == pytest.approx(list(red_green_blue))


def test_senses_numbered_alike_keep_their_own_glosses(db, tmp_path):
    words = [("foot", "NOUN", ["1"], 4), ("foot", "VERB", ["1"], 3), ("foot", "NOUN", [], 2)]
    add_clustered(db, add_uses(db, words))
    entries = {"a": "1,arm,NOUN,a limb", "b": "1,foot,VERB,pay $5^ or $6", "c": "1,foot,NOUN,a paw"}
    for name, entry in entries.items():
        (tmp_path / f"{name}.csv").write_text(f"sense,lemma,pos,gloss\n{entry}\n")
        db.add_inventory(tmp_path / f"{name}.csv")
    result = db.plot("foot", method="pca", out=tmp_path / "foot.png")
    assert legend(result) == [
        "1, NOUN (4 uses)\na paw",
        "1, VERB (3 uses)\npay \\$5^ or \\$6",
        "no sense (2 uses)",
    ]
    assert legend(db.plot("foot", method="pca", pos="verb"))[0].startswith("1 (3 uses)\npay")


def test_a_label_keeps_one_colour_across_parts_of_speech(db):
    uses = add_uses(db, [("foot", "NOUN", [], 4), ("foot", "VERB", [], 3)])
    add_clustered(db, uses)
    db.label([{"token_id": use["id"], "label": "foot#1"} for use in uses], save="mine")
    result = db.plot("foot", method="pca", labels="mine")
    assert legend(result) == ["foot#1 (7 uses)"]
    assert result.figure.get_suptitle() == "foot: 7 uses, PCA, labels mine"


def test_forty_senses_keep_a_short_legend_and_every_point(db):
    words = [("run", "VERB", [f"s{number:02}"], 3 if number > 30 else 1) for number in range(40)]
    add_clustered(db, add_uses(db, words))
    result = db.plot("run", method="pca")
    assert legend(result)[0] == "s31 (3 uses)"
    assert legend(result)[11:] == ["29 other senses (29 uses)"]
    keys = result.figure.legends[0].legend_handles
    assert len({(key.get_color(), key.get_markerfacecolor()) for key in keys}) == 12
    assert sum(len(dots.get_offsets()) for dots in result.figure.axes[0].collections) == 58


def test_unlabelled_text_is_drawn_plain_or_by_a_label_set(db):
    uses = add_uses(db, [("foot", None, [], 6)])
    add_clustered(db, uses)
    plain = db.plot("foot", method="pca")
    assert not plain.figure.legends
    assert "labels=" in plain.notes[0]
    assert plain._repr_html_().startswith('<img src="data:image/png;base64,iVBOR')
    db.label([{"token_id": use["id"], "label": "_mine"} for use in uses[:4]], save="set")
    assert legend(db.plot("foot", method="pca", labels="set")) == [
        "_mine (4 uses)",
        "no sense (2 uses)",
    ]


def test_uses_that_are_not_targets_are_counted(db):
    db.ingest([{"text": "A [bank] by a bank."}] * 2, corpus="c")
    ids = [row[0] for row in db.sql("SELECT token_id FROM tokens").fetchall()]
    db.add_vectors(ids, np.eye(len(ids)), model="m", layer=1)
    assert "not targets: 2" in db.plot("bank", method="pca").notes[0]


def test_a_sample_is_seeded_and_announced(db, vectors):
    first, again, other = (db.plot("foot", method="pca", limit=9, seed=s) for s in (0, 0, 1))
    assert first["token_id"] == again["token_id"] != other["token_id"]
    assert first.figure.get_suptitle() == "foot: 9 of 20 uses, PCA"


def test_a_transform_is_fitted_on_every_lemma(db, uses, vectors):
    others = add_clustered(db, add_uses(db, [("elm", "NOUN", ["tree"], 20)], "more"), seed=1)
    deviations = np.vstack([vectors, others]).std(axis=0)
    expected = PCA(2).fit_transform((vectors / deviations)[foot_rows(uses)])
    result = db.plot("foot", method="pca", transform="standardize")
    np.testing.assert_allclose(points(result), expected, atol=1e-4)


def test_too_few_or_identical_points_still_give_a_picture(db, vectors):
    assert "this is PCA" in db.plot("oak").notes[0]
    assert points(db.plot("oak", limit=1)).tolist() == [[0, 0]]
    assert not tsne(np.full((8, 4), 0.1, np.float32), seed=0).any()
    assert pca(np.float32([[1], [3]]))[0].tolist() == [pytest.approx([x, 0]) for x in (-1, 1)]


def test_mistakes_are_named(db, vectors):
    db.ingest([{"text": "two [geese]", "lemma": "goose", "pos": "NOUN"}], corpus="birds")
    for lemma, options, error, message in [
        ("geese", {}, QueryError, "Try: goose"),
        ("foot", {"pos": "ADJ"}, QueryError, "Try: foot pos='NOUN'"),
        ("o'clock", {}, QueryError, "o'clock"),
        ("goose", {}, QueryError, "db.embed"),
        ("foot", {"method": "umap"}, InputError, "'umap'"),
        ("foot", {"limit": 0}, InputError, "limit="),
        ("foot", {"seed": -1}, InputError, "seed="),
        ("foot", {"out": "foot.csv"}, InputError, r"\.png"),
    ]:
        with pytest.raises(error, match=message):
            db.plot(lemma, **options)


def test_the_command_names_the_file_after_the_lemma(db, cli, tmp_path, monkeypatch):
    add_clustered(db, add_uses(db, [("and/or", "CCONJ", ["either"], 3)]))
    monkeypatch.chdir(tmp_path)
    run = cli("plot", "and/or", "--show-sql")
    assert (run.code, run.out) == (0, "")
    assert "SELECT token_id" in run.err
    assert (tmp_path / "and_or.png").read_bytes().startswith(b"\x89PNG")
    assert len(json.loads(cli("plot", "and/or", "--format", "json").out)) == 3


def test_guesses_are_pale_and_counted(db, uses, vectors):
    rows = [{"token_id": uses[row]["id"], "label": "a"} for row in foot_rows(uses)[:2]]
    db.label(rows, save="mine")
    db.spread("foot", labels="mine", save="mine")
    result = db.plot("foot", method="pca", labels="mine")
    assert legend(result)[0].startswith("a (20 uses, 18 guessed)")
    assert sorted(result.figure.axes[0].collections[0].get_alpha()) == [0.3] * 18 + [0.85] * 2


def test_overlapping_maps_give_the_threads_back(monkeypatch):
    first_began, second_began = threading.Event(), threading.Event()

    def project(self, vectors):
        if first_began.is_set():
            second_began.set()
            first.join()
        else:
            first_began.set()
            # The first to begin ends first, which is the order that lost the limit.
            second_began.wait(0.5)
        return vectors[:, :2]

    monkeypatch.setattr("sklearn.manifold.TSNE.fit_transform", project)
    vectors = np.eye(6, dtype=np.float32)
    with threadpool_limits(2, "blas"):
        first = threading.Thread(target=lambda: tsne(vectors, seed=0))
        first.start()
        first_began.wait()
        tsne(vectors, seed=0)
        assert {b["num_threads"] for b in threadpool_info() if b["user_api"] == "blas"} == {2}
