import errno
import json
import shutil

import pyarrow as pa
import pytest

import sensebase
from sensebase import InputError, QueryError
from sensebase.analysis.wsd import background
from sensebase.analysis.wsd.glosses import example_passage
from sensebase.ingest.inventory import commit_inventory
from sensebase.ingest.records import Inventory, InventorySense
from sensebase.store.files import gloss_vectors
from tests.analysis.wsd.corpora import write_inventory

USES = {
    "we sat on the [bank]": ("bank", "side"),
    "a [bank] by the water": ("bank", "side"),
    "the [bank] raised rates": ("bank", "lender"),
    "the [river] rose": ("river", "stream"),
    "a [loan] of money": ("loan", "credit"),
    "they closed the [loan]": ("loan", "debt"),
}
# Sense, lemma, rank, gloss, examples, synonyms, synset, category and related synsets.
SENSES = [
    ("side", "bank", 1, "by a river", ("the banks rose",), (), "S", "land", ("W",)),
    ("lender", "bank", 2, "it raised money", (), ("loan",), "L", "firm", ("D", "R")),
    ("row", "bank", 3, "a foot of it", ("a bank of it", "no such word"), (), "R", "land", ()),
    ("stream", "river", 1, "water", (), (), "W", "land", ("S",)),
    ("credit", "loan", 1, "money", (), ("bank",), "L", "firm", ()),
    ("debt", "loan", 2, "a rate", (), (), "D", "firm", ()),
]
WORDS = [
    ("goose", "NOUN", "bird", "a bird"),
    ("take place", "VERB", "happen", "to happen"),
    ("attorney general", "NOUN", "minister", "a minister"),
    ("meet", "VERB", "gather", "to come together"),
    ("glorp", "NOUN", "coinage", "a made-up thing"),
    ("Haus", "NOUN", "haus.1", "ein Gebäude"),
    ("Haus", "NOUN", "haus.2", "eine Familie"),
]
QUESTION = "she sat by the [bank] again"
BEST = {"method": "best", "train": "uses"}


@pytest.fixture(scope="module")
def store(tmp_path_factory, tiny_model):
    db = sensebase.open(tmp_path_factory.mktemp("best") / "store", create=True)
    options = {"model": tiny_model, "layers": "2-3", "dtype": "float32", "progress": False}
    rows = [{"text": t, "lemma": w, "pos": "NOUN", "sense": s} for t, (w, s) in USES.items()]
    db.ingest(rows, corpus="uses", language="en", **options)
    rows = [{"text": QUESTION, "document": "alone"}]
    rows += [{"text": text, "document": "story"} for text in ("the water rose", QUESTION)]
    db.ingest(rows, corpus="raw", language="en", **options)
    senses = [InventorySense(name, lemma, "NOUN", *rest) for name, lemma, *rest in SENSES]
    commit_inventory(db._store.log, "net", Inventory(senses), replace=False)
    return db


@pytest.fixture
def db(store, tmp_path):
    """A copy with nothing derived."""
    ignored = shutil.ignore_patterns("derived")
    return sensebase.open(shutil.copytree(store.path, tmp_path / "store", ignore=ignored))


@pytest.fixture
def embedded(store, monkeypatch):
    """The texts that the model has been shown."""
    from sensebase.ingest.encoding.transformer import TransformerEncoder

    texts, encode = [], TransformerEncoder.encode

    def spy(encoder, passages, **options):
        texts.extend(passage.text for passage in passages)
        return encode(encoder, passages, **options)

    monkeypatch.setattr(TransformerEncoder, "encode", spy)
    return texts


def confidences(result):
    return dict(zip(result["sense"], result["confidence"], strict=True))


def test_every_listed_sense_is_ranked_and_wsd_gives_the_answer_of_lookup(db):
    result = db.lookup(QUESTION, **BEST)
    assert set(result["sense"]) == {"side", "lender", "row"}
    assert sum(result["confidence"]) == pytest.approx(1)
    unseen = next(row for row in result if row["sense"] == "row")
    assert (unseen["n"], unseen["gloss"], unseen["example"]) == (0, "a foot of it", "a bank of it")
    assert (unseen["layer"], unseen["layers"]) == (3, "2-3")

    alone, in_story = db.predictions(test="raw", **BEST)
    assert alone["predicted"] == result[0]["sense"]
    assert alone["confidence"] == pytest.approx(result[0]["confidence"], abs=1e-3)
    # The same sentence, and only the one before it differs.
    assert in_story["score"] != pytest.approx(alone["score"], abs=1e-3)


def test_a_sense_is_likelier_in_its_own_use_than_in_another_s(db):
    river, money = (
        confidences(db.lookup(text, **BEST))
        for text in ("we sat on the [bank]", "the [bank] raised rates")
    )
    assert river["side"] > money["side"]
    assert money["lender"] > river["lender"]


def test_min_confidence_abstains_even_with_backoff(store):
    top, second, _ = store.lookup(QUESTION, **BEST)["confidence"]
    assert len(store.lookup(QUESTION, **BEST, min_confidence=(top + second) / 2)) == 1
    unsure = store.lookup(QUESTION, **BEST, min_confidence=(1 + top) / 2)
    assert not len(unsure)
    assert "No sense of 'bank' has a confidence" in unsure.notes[0]
    alone = {"test": "raw", "where": "document = 'alone'", "backoff": "first"} | BEST
    answered = [
        store.wsd(**alone, min_confidence=p)[0]["answered"] for p in (top / 2, (1 + top) / 2)
    ]
    assert answered == [1, 0]


def test_a_gloss_is_embedded_once_and_only_when_needed(db, embedded, monkeypatch):
    monkeypatch.setattr(background, "ENOUGH_USES", len(USES))
    first = db.lookup(QUESTION, **BEST)
    assert len(embedded) == 1 + 3 + 2
    embedded.clear()
    db = sensebase.open(db.path)
    assert db.lookup(QUESTION, **BEST).table == first.table
    assert db.lookup(QUESTION, **BEST, layer=2)["layers"] == ["2"] * 3
    assert set(embedded) == {"she sat by the bank again"}


def test_an_answer_does_not_depend_on_the_cache(db, store, monkeypatch):
    monkeypatch.setattr(gloss_vectors, "_SMALL_FILES", 2)
    expected = pytest.approx(confidences(store.lookup(QUESTION, **BEST)), abs=1e-3)
    db.lookup("a [loan]", **BEST)
    assert confidences(db.lookup(QUESTION, **BEST)) == expected
    (merged,) = (db.path / "derived").glob("glosses-*")
    data = bytearray(merged.read_bytes())
    data[len(data) // 2] ^= 0xFF
    merged.write_bytes(data)
    assert confidences(db.lookup(QUESTION, **BEST)) == expected
    assert not merged.exists()


def test_the_same_labels_in_another_order_give_their_own_answer(db):
    gold = db.sql("SELECT token_id, sense AS label FROM tokens WHERE sense IS NOT NULL")
    right = gold.to_arrow_table().to_pylist()
    wrong = [row | {"label": "side"} for row in right]
    expected = confidences(db.lookup(QUESTION, **BEST))
    for rows in (right, wrong):
        db.label(rows, save="mine")
    db.lookup(QUESTION, **BEST, labels="mine")
    db.drop(labels="mine")
    for rows in (wrong, right):
        db.label(rows, save="mine")
    assert confidences(db.lookup(QUESTION, **BEST, labels="mine")) == pytest.approx(expected)


def test_kept_glosses_outlive_an_error_of_the_system(db, monkeypatch):
    def fail(path, memory_map=pa.memory_map):
        if "glosses-" not in path:
            return memory_map(path)
        raise OSError(errno.EMFILE, "Too many open files")

    db.lookup(QUESTION, **BEST)
    kept = list((db.path / "derived").glob("glosses-*"))
    monkeypatch.setattr(pa, "memory_map", fail)
    assert len(sensebase.open(db.path).lookup(QUESTION, **BEST)) == 3
    assert {path.exists() for path in kept} == {True}


def test_only_the_first_lookup_reports_reading_the_training_uses(db, monkeypatch, caplog):
    monkeypatch.setattr("sensebase.analysis.wsd.background._USES_AT_ONCE", 2)
    monkeypatch.setattr("sensebase.analysis.wsd.background._SECONDS_BETWEEN_NOTICES", 0)
    for _ in range(2):
        sensebase.open(db.path).lookup(QUESTION, **BEST)
    left = [m.split()[-3] for m in caplog.messages if m.startswith("Reading the training uses")]
    assert left == [str(count) for count in range(len(USES), 0, -2)]


def test_a_corpus_with_other_senses_is_learnt_from_only_if_named(db, tmp_path, caplog):
    rows = [("Bank", "NOUN", "1", "ein Sitz"), ("Bank", "NOUN", "2", "ein Geldinstitut")]
    db.add_inventory(write_inventory(tmp_path / "de.tsv", rows))
    german = {"method": "best", "inventory": "de"}
    assert set(db.lookup(QUESTION, **german)["sense"]) == {"1", "2"}
    assert "uses is not learnt from" in caplog.text
    assert "Learnt from no corpus" in " ".join(db.wsd(test="raw", **german).notes)
    mixed = db.lookup(QUESTION, **german, train="uses")
    assert set(mixed["sense"]) == {"1", "2", "side", "lender"}
    assert "Senses of uses that the inventory does not list: 2." in mixed.notes

    unnamed = db.lookup(QUESTION, method="best")
    assert sum(unnamed["n"]) == 3
    for result in (unnamed, db.wsd(test="raw", method="best")):
        assert "The inventory is net" in result.notes[-1]


def test_one_layer_is_named_as_by_any_method(db, cli):
    assert "layer 2)" in cli("lookup", QUESTION, "--method", "best", "--layer", "2").out
    assert db.lookup(QUESTION, **BEST).notes == ("From the sum of layers 2-3.",)


def test_a_store_that_cannot_be_written_keeps_glosses_in_memory(db, embedded):
    (db.path / "derived").write_text("not a folder")
    first = db.lookup(QUESTION, **BEST)
    embedded.clear()
    assert db.lookup(QUESTION, **BEST).table == first.table
    assert len(embedded) == 1


def test_a_changed_gloss_is_embedded_anew(db, embedded, tmp_path):
    answers = []
    for gloss in ("money", "a bright child"):
        rows = [("bank", "NOUN", "side", "by a river"), ("bank", "NOUN", "lender", gloss)]
        db.add_inventory(write_inventory(tmp_path / "net.tsv", rows), replace=True)
        answers.append(confidences(db.lookup(QUESTION, **BEST)))
    assert answers[0] != pytest.approx(answers[1], rel=0.01)
    assert embedded.count("bank - by a river") == embedded.count("bank - a bright child") == 1


def test_another_model_under_the_same_name_embeds_glosses_anew(db, embedded, tiny_model):
    db.lookup(QUESTION, **BEST)
    (name,) = db._store.session().state.models
    db.drop(model=name)
    db.embed(model=tiny_model, layers="2-3", subwords="first", progress=False)
    answer = confidences(db.lookup(QUESTION, **BEST))
    assert embedded.count("bank - by a river") == 2
    shutil.rmtree(db.path / "derived")
    assert confidences(sensebase.open(db.path).lookup(QUESTION, **BEST)) == pytest.approx(answer)


@pytest.fixture
def dictionary(db, tmp_path):
    """Glosses, without examples or a tagged corpus."""
    db.drop(corpus="uses")
    db.add_inventory(write_inventory(tmp_path / "net.tsv", WORDS), replace=True)
    return db


def test_glosses_alone_answer_for_inflected_forms(dictionary, cli):
    forms = {"geese": "bird", "took place": "happen", "Attorneys General": "minister"}
    for form, sense in (forms | {"meeting": "gather", "glorps": "coinage"}).items():
        assert dictionary.lookup(f"the [{form}]", method="best")["sense"] == [sense]
    run = cli("lookup", "[Häuser]", "--method", "best", "--language", "de", "--format", "json")
    rows = json.loads(run.out)
    assert {row["gloss"] for row in rows} == {"ein Gebäude", "eine Familie"}
    assert sum(row["confidence"] for row in rows) == pytest.approx(1)
    assert "no stored sense in the inventory" in dictionary.lookup("[a]", method="best").notes[0]
    assert "method='best'" in dictionary.lookup("[geese]", method="centroid").notes[0]
    assert dictionary.lookup("[geese]")["sense"] == ["bird"]


def test_senses_numbered_within_each_pos_stay_apart(dictionary, tmp_path):
    rows = [("bank", "NOUN", "1", "by a river"), ("bank", "VERB", "1", "to pay in")]
    dictionary.add_inventory(write_inventory(tmp_path / "net.tsv", rows), replace=True)
    result = dictionary.lookup(QUESTION, method="best")
    assert {(r["lemma"], r["pos"], r["sense"], r["gloss"]) for r in result} == set(rows)
    assert "pos" not in result.hidden


def test_a_test_corpus_is_never_learnt_from_unasked(db):
    db.drop(corpus="raw")
    result = db.wsd(test="uses", method="best")
    assert "Learnt from no corpus" in " ".join(result.notes)
    assert "mfs is the inventory's first sense" in " ".join(result.notes)
    assert (result[0]["answered"], result[1]["f1"]) == (6, pytest.approx(100 * 4 / 6))


@pytest.mark.parametrize(
    ("example", "lemma", "word"),
    [
        ("Raising the rent", "raise", "Raising"),
        ("it took place", "take_place", "took place"),
        ("alte [Häuser] am Haus", "haus", "Häuser"),
        ("他在银行工作", "银行", "银行"),
        ("an embankment", "bank", None),
    ],
)
def test_the_headword_is_found_in_an_example(example, lemma, word):
    passage = example_passage(example, lemma, {"take": ["took"]})
    assert (passage and passage.text[slice(*passage.spans[0][:2])]) == word


def test_mistakes_are_named(db):
    with pytest.raises(InputError, match="needs method='best'"):
        db.lookup(QUESTION, method="centroid", min_confidence=0.5)
    with pytest.raises(InputError, match="from 0 to 1"):
        db.lookup(QUESTION, **BEST, min_confidence=80)
    with pytest.raises(InputError, match="Drop transform="):
        db.lookup(QUESTION, **BEST, transform="center")
    db.drop(inventory="net")
    with pytest.raises(QueryError, match="needs an inventory"):
        db.lookup(QUESTION, **BEST)
