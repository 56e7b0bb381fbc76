import shutil

import pytest

from sensebase.errors import InputError
from sensebase.ingest.readers.princeton import split_gloss
from sensebase.ingest.records import InventorySense
from tests.ingest.readers.reading import read_inventory, refusal, write
from tests.ingest.readers.samples import delimited, grid, json_lines, parquet, workbook

DATABASE = {
    "data.noun": "  1 A licence stands here.\n"
    '00000010 05 n 02 goose 0 Anser 0 001 @ 00000020 n 0000 | a honking bird; "geese flew by"  \n'
    "00000020 05 n 01 bird 0 001 ~ 00000010 n 0000 | a feathered animal  \n",
    "data.verb": "00000010 35 v 01 goose 0 001 + 00000010 n 0101 01 + 08 00 | to prod  \n",
    "data.adj": "00000010 00 s 01 agog(p) 0 000 | eager  \n",
    "data.adv": "",
    "index.sense": "agog%5:00:00:eager:00 00000010 1 0\nanser%1:05:00:: 00000010 1 0\n"
    "bird%1:05:00:: 00000020 1 3\ngoose%1:05:00:: 00000010 2 1\ngoose%2:35:00:: 00000010 1 0\n",
    "lexnames": "00\tadj.all\t3\n05\tnoun.animal\t1\n35\tverb.contact\t2\n",
    "noun.exc": "geese goose\n",
}
ENTRIES = [
    {"Lemma": "Bank", "POS": "n.", "Sense": "bank.2", "Definition": "Sitz", "Examples": "a | b"},
    {"Lemma": "Bank", "POS": "NOUN", "Sense": "bank.1", "Definition": "Geld", "Examples": ""},
    {"Lemma": "zu Fuß", "POS": "", "Sense": "fuß.1", "Definition": "gehend", "Examples": "c"},
]


@pytest.fixture
def wordnet(tmp_path):
    for name, content in DATABASE.items():
        write(tmp_path / "wordnet" / "dict" / name, content)
    return tmp_path / "wordnet"


def test_wordnet(wordnet, tmp_path):
    inventory = read_inventory(wordnet)
    senses = {sense.sense: sense for sense in inventory.senses}
    assert len(senses) == 5
    assert senses["goose%1:05:00::"] == InventorySense(
        sense="goose%1:05:00::",
        lemma="goose",
        pos="NOUN",
        rank=2,
        gloss="a honking bird",
        examples=("geese flew by",),
        synonyms=("Anser",),
        synset="goose.n.02",
        category="noun.animal",
        related=("bird.n.01",),
    )
    assert senses["anser%1:05:00::"].synset == "goose.n.02"
    assert senses["goose%2:35:00::"].related == ("goose.n.02",)
    assert senses["agog%5:00:00:eager:00"].pos == "ADJ"
    assert inventory.forms == [("geese", "goose", "NOUN")]
    assert read_inventory(shutil.make_archive(tmp_path / "wn", "gztar", wordnet)) == inventory


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("index.sense", None, "index.sense should lie beside"),
        ("index.sense", "bird%1:05:00:: 00000010 1 3\n", "index.sense, line 1: it puts bird"),
        ("index.sense", "bird%1:05:00:: 00000020 1 3\n", "lacks 3 synsets"),
        ("data.verb", "00000010 35 v 01 goose", "data.verb, line 1: this is not a synset"),
    ],
)
def test_damaged_wordnet(wordnet, name, content, told):
    (wordnet / "dict" / name).unlink()
    if content:
        write(wordnet / "dict" / name, content)
    with pytest.raises(InputError, match=told):
        read_inventory(wordnet)


def test_wordnet_is_no_corpus(wordnet):
    assert "add_inventory" in refusal(wordnet)


@pytest.mark.parametrize(
    ("gloss", "definition", "examples"),
    [
        (
            'to go; to leave; "go now"; "went; gone"- A Poet',
            "to go; to leave",
            ("go now", "went; gone"),
        ),
        ('fond (as in, "keen on"): "a keen cook"', 'fond (as in, "keen on")', ("a keen cook",)),
        ('to shut; "shut it', "to shut", ("shut it",)),
    ],
)
def test_examples_are_kept_apart(gloss, definition, examples):
    assert split_gloss(gloss) == (definition, examples)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "My dictionary\n" + delimited(ENTRIES, ";")),
        ("a.txt", delimited(ENTRIES, "\t").replace("\t\n", "\n")),
        ("a.jsonl", json_lines([{**ENTRIES[0], "Examples": ["a", "b"]}, *ENTRIES[1:]])),
        ("a.parquet", parquet(ENTRIES)),
        ("a.xlsx", workbook(notes=[["About"]], words=grid(ENTRIES))),
    ],
    ids=["csv", "txt", "jsonl", "parquet", "xlsx"],
)
def test_own_dictionary(tmp_path, name, content):
    assert read_inventory(write(tmp_path / name, content)).senses == [
        InventorySense("bank.2", "Bank", "NOUN", 1, "Sitz", ("a", "b")),
        InventorySense("bank.1", "Bank", "NOUN", 2, "Geld"),
        InventorySense("fuß.1", "zu_Fuß", None, 1, "gehend", ("c",)),
    ]


def test_a_row_per_example_with_mapped_columns(tmp_path):
    file = write(tmp_path / "a.csv", "Wort,sense,gloss,example\nFuß,f,x,a\nFuß,f,x,b\n", "cp1252")
    [sense] = read_inventory(file, columns={"lemma": "Wort"}, encoding="cp1252").senses
    assert (sense.lemma, sense.examples) == ("Fuß", ("a", "b"))


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("lemma,sense\nbank,1\n", "no column for gloss"),
        ("lemma,sense,gloss\n", "no senses"),
        ("lemma,sense,gloss\nbank,1,\n", "no senses with a gloss"),
        ("lemma,sense,gloss\nbank,1,x\nBank,1,y\n", "line 3: 'bank' already has a sense '1'"),
    ],
)
def test_faulty_dictionary(tmp_path, content, told):
    with pytest.raises(InputError, match=told):
        read_inventory(write(tmp_path / "a.csv", content))


def test_senses_numbered_within_each_word(db, tmp_path, tiny_model):
    content = (
        "lemma,pos,sense,gloss\nbank,n,1,edge\nbank,n,2,firm\nbank,v,1,tilt\nseal,n,1,animal\n"
    )
    db.add_inventory(write(tmp_path / "own.csv", content))
    uses = [("bank", "NOUN", 1), ("bank", "NOUN", 2), ("bank", "VERB", 1), ("seal", "NOUN", 1)]
    db.ingest(
        [
            {"text": f"a {n} [{word}]", "lemma": word, "pos": pos, "sense": n}
            for word, pos, n in uses
        ],
        corpus="c",
        model=tiny_model,
    )
    glosses = {
        (row["lemma"], row["pos"], row["sense"]): row["gloss"]
        for word in ("bank", "seal")
        for row in db.lookup(f"the [{word}]")
    }
    assert glosses == {
        ("bank", "NOUN", "1"): "edge",
        ("bank", "NOUN", "2"): "firm",
        ("bank", "VERB", "1"): "tilt",
        ("seal", "NOUN", "1"): "animal",
    }


def test_unknown_word_classes_and_empty_glosses_are_kept_with_a_notice(tmp_path, caplog):
    content = (
        "lemma,upos,sense_id,definition\nrun,VERB,1,to race\nrun,VERB,2,\nrun out,MWE,3,to end\n"
    )
    senses = read_inventory(write(tmp_path / "a.csv", content)).senses
    assert [(s.lemma, s.pos, s.gloss) for s in senses] == [
        ("run", "VERB", "to race"),
        ("run", "VERB", ""),
        ("run_out", None, "to end"),
    ]
    assert "has no `pos` (such as 'MWE')" in caplog.text
    assert "line 3: the gloss is empty" in caplog.text


def test_all_faults_are_reported_at_once_or_skipped(db, tmp_path, caplog):
    content = "lemma,sense,gloss\nrun,1,race\n,2,flow\nrun,1,manage\nrun,3,a,b\nrun,4,flow\n"
    file = write(tmp_path / "a.csv", content)
    with pytest.raises(InputError, match=r"(?s)line 3: the lemma.*line 4: 'run'.*line 5: the row"):
        read_inventory(file)
    db.add_inventory(file, skip_faulty=True)
    assert db.sql("SELECT sense, rank FROM senses ORDER BY 1").fetchall() == [("1", 1), ("4", 2)]
    assert "3 skipped" in caplog.text


def test_marks_of_a_wordnet_are_no_part_of_its_lemmas(tmp_path):
    content = "00000011-n\theb:lemma\t!ספר\n00000011-n\theb:def\t0\tדפים\n"
    assert [s.lemma for s in read_inventory(write(tmp_path / "a.tab", content)).senses] == ["ספר"]


@pytest.mark.parametrize(
    ("sense_id", "key"),
    [
        ("well--off__5.00.00.well--to--do.00", "well-off%5:00:00:well-to-do:00"),
        ("well-off__5.00.00.rich.00", "well-off%5:00:00:rich:00"),
        ("rock---apos-n-apos---roll__1.10.00..", "rock-'n'-roll%1:10:00::"),
        ("rock--ap-n-ap--roll__1.10.00..", "rock-'n'-roll%1:10:00::"),
        ("face--to--face__4.02.00..", "face-to-face%4:02:00::"),
        ("a-ast-__1.10.00..", "a*%1:10:00::"),
        ("add--on__1.06.00..", "add-on%1:06:00::"),
    ],
)
def test_sense_keys_in_old_and_new_ids_of_the_open_english_wordnet(tmp_path, sense_id, key):
    content = f"""<LexicalResource><Lexicon id="oewn" language="en"><LexicalEntry>
        <Lemma writtenForm="x" partOfSpeech="n"/><Sense id="oewn-{sense_id}" synset="s"/>
        </LexicalEntry><Synset id="s"><Definition>y</Definition></Synset></Lexicon>
        </LexicalResource>"""
    assert [s.sense for s in read_inventory(write(tmp_path / "a.xml", content)).senses] == [key]
