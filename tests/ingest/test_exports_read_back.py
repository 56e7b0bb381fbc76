"""What `export` writes, `ingest` reads as the same texts, targets and senses."""

import pytest

TEXTS = [
    "- Is the mole in?",
    "=mole + 1",
    "  @mole said so",
    "'-' is no mole",
    "''+ a mole",
    'The "old" mole, "they" say.',
    '"A mole"',
    "Two\nlines and a\tmole",
    "Two\r\nlines\rand a mole",
    "😀 [sic] cafe\u0301 mole \\ <<< x >>>",
    "NA mole ",
]
SENSES = [["+animal"], ["a", "b"], ["-1"], ["1.10"], []]
TARGETS = """
    SELECT text, text_pair, segment, char_start, char_end, form, senses FROM occurrences
    WHERE is_target AND corpus = ? ORDER BY token_id
"""
SENTENCES = "SELECT text, text_pair FROM sentences WHERE corpus = ? ORDER BY sentence_id"


@pytest.fixture
def filled(db):
    rows = [
        {"text": text, "word": "mole", "start": text.index("mole"), "senses": SENSES[n % 5]}
        for n, text in enumerate(TEXTS)
    ]
    rows.append({"text": "A mole met two moles.", "word": "mole", "span": "2:6,15:20"})
    rows.append({"text": "No target."})
    pair = {"text": "First.", "text_pair": "- A mole.", "segment": 1, "char_start": 4}
    db.ingest(rows, corpus="a")
    db.ingest([pair | {"word": "mole"}], corpus="a")
    return db


def rows_of(db, query, corpus):
    return db.sql(query, [corpus]).fetchall()


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_every_occurrence(filled, tmp_path, ending):
    filled.export("FROM occurrences ORDER BY token_id", tmp_path / f"back.{ending}")
    filled.ingest(tmp_path / f"back.{ending}", corpus="b")
    assert [text for text, _ in rows_of(filled, SENTENCES, "b")][: len(TEXTS)] == TEXTS
    assert len(rows_of(filled, TARGETS, "b")) == len(TEXTS) + 3
    for query in (SENTENCES, TARGETS):
        assert rows_of(filled, query, "b") == rows_of(filled, query, "a")


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_just_the_text_offsets_and_senses(filled, tmp_path, ending):
    query = "SELECT text, char_start, char_end, sense, senses FROM occurrences"
    filled.export(
        f"{query} WHERE is_target AND segment = 0 ORDER BY token_id", tmp_path / f"b.{ending}"
    )
    filled.ingest(tmp_path / f"b.{ending}", corpus="b")
    assert rows_of(filled, TARGETS, "b") == rows_of(filled, TARGETS, "a")[:-1]


def test_a_sense_that_was_edited_wins_over_the_list(db):
    db.ingest([{"text": "A [mole].", "sense": "spy", "senses": '["animal","x"]'}], corpus="a")
    assert db.sql("SELECT senses FROM tokens WHERE is_target").fetchall() == [(["spy"],)]


@pytest.mark.parametrize(
    "content",
    [
        "text,start,end\n'@tom is a mole',11,15\n",
        "text\n'@tom is a mole'\n- Is he?\n",
        "text,word\n'@tom is a mole',mole\n",
    ],
)
def test_an_apostrophe_that_is_text_stays(db, tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    db.ingest(tmp_path / "a.csv", corpus="a")
    assert rows_of(db, SENTENCES, "a")[0][0] == "'@tom is a mole'"
