import gzip
from dataclasses import replace

import pandas as pd
import pytest

import sensebase
from sensebase import InputError
from sensebase.ingest.inventory import commit_inventory
from tests.ingest.readers.reading import read_inventory
from tests.tagging.toy_english import key, offset, write_wordnet

SHORE, LENDER, BREAD = offset("the land by a river"), offset("it has money"), offset("baked food")
FRENCH = f"""\
# Toy\tfra\thttp://example.org\tCC0
{SHORE}\tfra:lemma\tbanque
{LENDER}\tfra:lemma\tbanque
{SHORE}\tfra:lemma\trive
{SHORE}\tfra:def\t0\tle bord de l'eau
{SHORE}\tfra:exe\t0\tsur la rive
{BREAD}\tfra:lemma\tpain
{BREAD}\tfra:lemma\tpain de mie
"""


def lmf(lexicon, language, body):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE LexicalResource SYSTEM "http://example.org/WN-LMF-1.1.dtd">
<LexicalResource xmlns:dc="https://example.org/dc/">
<Lexicon id="{lexicon}" language="{language}">{body}</Lexicon></LexicalResource>"""


def entry(lemma, sense, synset, more=""):
    return f"""<LexicalEntry id="e"><Lemma writtenForm="{lemma}" partOfSpeech="n"/>{more}
        <Sense id="{sense}" synset="{synset}"/></LexicalEntry>"""


# Its numbers look like WordNet 3.0's, and are not.
OPEN_ENGLISH = lmf(
    "oewn",
    "en",
    entry("bank", "oewn-bank__1.00.02..", f"oewn-{SHORE}")
    + entry("cat's eye", "oewn-cat-ap-s_eye__1.06.00..", "oewn-9-n", '<Form writtenForm="eyen"/>')
    + f"""<Synset id="oewn-{SHORE}" ili="i7" lexfile="noun.group">
        <Definition>a lender</Definition><Example>"my bank"</Example>
        <SynsetRelation relType="also" target="oewn-9-n"/></Synset>
    <Synset id="oewn-9-n" ili="in"><Definition>a reflector</Definition></Synset>""",
)


def add(db, path, text, **options):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return db.add_inventory(path, **options)


def senses(db, inventory, columns):
    query = f"SELECT {columns} FROM senses WHERE inventory = ? ORDER BY lemma, rank"
    return db.sql(query, [inventory]).fetchall()


def test_another_language_warns_of_a_model_not_known_to_be_multilingual(db, tmp_path, caplog):
    add(db, tmp_path / "fra.tab", FRENCH)
    db.tag("the bank raised rates")
    assert "is multilingual" not in caplog.text
    db.tag("la banque", language="fr")
    assert "is multilingual" in caplog.text


def test_a_tab_file_borrows_glosses_and_uses(db, tmp_path):
    english = db.tag("the bank raised rates").table
    add(db, tmp_path / "fra.tab", FRENCH)
    assert senses(db, "fra", "lemma, sense, gloss, examples, synonyms") == [
        ("banque", "bank.n.01", "le bord de l'eau", ["sur la rive"], ["rive"]),
        ("banque", "bank.n.02", "it has money", [], []),
        ("pain", "bread.n.01", "baked food", [], ["pain_de_mie"]),
        ("pain_de_mie", "bread.n.01", "baked food", [], ["pain"]),
        ("rive", "bank.n.01", "le bord de l'eau", ["sur la rive"], ["banque"]),
    ]
    uses = dict(db.sql("SELECT sense, count(*) FROM tokens GROUP BY 1").fetchall())
    for method in ("centroid", "best"):
        found = db.lookup("les [banques]", language="fr", method=method)
        assert dict(zip(found["sense"], found["n"], strict=True)) == {
            "bank.n.01": uses[key("bank", "n")],
            "bank.n.02": uses[key("bank", "n", 2)],
        }
    # The English word of that spelling plays no part, and English is tagged as before.
    assert db.lookup("du [pain]", inventory="fra", method="best")["sense"] == ["bread.n.01"]
    assert db.lookup("the [pain]", method="best")["sense"] == [key("pain", "n")]
    assert db.tag("the bank raised rates")["sense"] == english["sense"].to_pylist()

    rows = [{"text": "les [pains]", "lemma": "pain", "pos": "NOUN"}]
    db.ingest(rows, corpus="fr", language="fr")
    assert db.tag(corpus="fr")["sense"] == ["bread.n.01"]
    db.drop(inventory="fra")
    assert db.sql("SELECT DISTINCT inventory FROM synsets").fetchall() == [("wordnet",)]


def test_the_copula_is_left_alone_in_any_language(db, tmp_path):
    add(db, tmp_path / "fra.tab", FRENCH + f"{offset('to exist')}\tfra:lemma\têtre\n")
    rows = [
        {"text": f"[{word}]", "lemma": word, "pos": pos}
        for word, pos in (("être", "VERB"), ("pain", "NOUN"))
    ]
    db.ingest(rows, corpus="fr", language="fr")
    assert db.tag(corpus="fr")["sense"] == ["bread.n.01"]


def test_lmf_is_matched_by_sense_keys_numbers_and_interlingual_ids(db, tmp_path):
    add(db, tmp_path / "oewn.xml.gz", OPEN_ENGLISH)
    assert senses(db, "oewn", "sense, synset, gloss, examples, category, related") == [
        (key("bank", "n", 2), "bank.n.02", "a lender", ["my bank"], "noun.group", ["oewn-9-n"]),
        ("cat's_eye%1:06:00::", "oewn-9-n", "a reflector", [], None, []),
    ]
    assert db.tag("the bank raised rates", inventory="oewn")["gloss"][0] == "a lender"
    by_number = entry("riva", "s", f"omw-it-{SHORE}") + f'<Synset id="omw-it-{SHORE}" ili=""/>'
    add(db, tmp_path / "it.xml", lmf("omw-it", "it", by_number))
    assert senses(db, "it", "sense, gloss") == [("bank.n.01", "the land by a river")]
    add(
        db,
        tmp_path / "de.xml",
        lmf("de", "de", entry("Bank", "s", "x") + '<Synset id="x" ili="i7"/>'),
    )
    assert senses(db, "de", "sense") == [("bank.n.02",)]


def test_a_wordnet_stored_without_its_numbers_gets_them_when_added_again(tmp_path, copies):
    db = sensebase.open(tmp_path / "old", create=True)
    old = replace(read_inventory(copies["wordnet"]), synsets=(), relations=(), language=None)
    commit_inventory(db._store.log, "wordnet", old, replace=False)
    with pytest.raises(InputError, match="Add it first, or again"):
        add(db, tmp_path / "fra.tab", FRENCH)
    db.add_inventory(copies["wordnet"])
    add(db, tmp_path / "fra.tab", FRENCH)
    assert len(senses(db, "fra", "sense")) == 5


def test_a_tag_s_hypernyms_are_one_join_away(db, tmp_path):
    query = """
        SELECT form, synset, supersense, target FROM tag('by the river')
        JOIN relations USING (synset) WHERE relation = 'hypernym'
    """
    assert db.sql(query).fetchall() == [("river", "river.n.01", "00", "place.n.01")]
    assert db.lookup("by the [river]")["synset"] == ["river.n.01"]
    add(db, tmp_path / "oewn.xml", OPEN_ENGLISH)
    query = "SELECT synset, relation, target FROM relations WHERE inventory = 'oewn'"
    assert db.sql(query).fetchall() == [("bank.n.02", "also", "oewn-9-n")]


def test_a_copy_of_wordnet_with_other_numbers_is_refused(tmp_path):
    db = sensebase.open(tmp_path / "shifted", create=True)
    db.add_inventory(write_wordnet(tmp_path / "dict", shift=100))
    with pytest.raises(InputError, match="numbered as in Princeton's"):
        add(db, tmp_path / "fra.tab", FRENCH)


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("a.tab", FRENCH + "banque\n", "line 9: 'banque' is not a synset's number"),
        ("a.xml", OPEN_ENGLISH.replace('writtenForm="bank"', ""), "<Lemma> has no writtenForm"),
        ("a.xml", OPEN_ENGLISH[:-30], "malformed XML"),
        ("a.xml", lmf("a", "en", ""), "lists no word"),
    ],
)
def test_a_damaged_wordnet_is_refused(db, tmp_path, name, text, told):
    with pytest.raises(InputError, match=told):
        add(db, tmp_path / name, text)


def test_a_data_frame_is_a_dictionary(db):
    frame = pd.DataFrame({"Wort": ["bank", "bank"], "sense": [1, 2], "gloss": ["land", "firm"]})
    db.add_inventory(frame, columns={"lemma": "Wort"})
    assert senses(db, "dictionary", "sense, rank") == [("1", 1), ("2", 2)]
