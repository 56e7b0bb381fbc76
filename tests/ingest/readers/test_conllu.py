import pytest

from tests.ingest.readers.reading import read, refusal, write
from tests.ingest.readers.samples import conllu

FRENCH = conllu(
    "1 Près près ADV",
    "2-3 du _ _",
    "2 de de ADP",
    "3 le le DET",
    "3.1 est être AUX",
    "4 10~000 _ NUM SpaceAfter=No",
    "5 . . PUNCT",
)


@pytest.mark.parametrize("comment", ["# text = Près du 10 000.\n", ""])
def test_contractions_empty_nodes_and_spaces(tmp_path, comment):
    header = f"# newdoc id = d1\n# sent_id = s1\n{comment}"
    [sentence] = read(write(tmp_path / "fr_mine-ud-dev.conllu", header + FRENCH))
    assert sentence.text == "Près du 10 000."
    assert (sentence.language, sentence.document, sentence.meta) == ("fr", "d1", {"sent_id": "s1"})
    assert [(t.form, t.char_start, t.char_end, t.lemma, t.pos) for t in sentence.tokens] == [
        ("Près", 0, 4, "près", "ADV"),
        ("de", 5, 7, "de", "ADP"),
        ("le", 5, 7, "le", "DET"),
        ("10 000", 8, 14, "10_000", "NUM"),
        (".", 14, 15, ".", "PUNCT"),
    ]


def test_words_that_spell_their_token_have_their_own_characters(tmp_path):
    rows = conllu("1-2 don't _ _", "1 do do AUX", "2 n't not PART")
    [sentence] = read(write(tmp_path / "a.conllu", rows))
    assert [(t.char_start, t.char_end) for t in sentence.tokens] == [(0, 2), (2, 5)]


def test_parallel_treebanks_meet_on_their_ids(tmp_path):
    write(tmp_path / "fr_a-ud-dev.conllu", "# sent_id = s1\n" + FRENCH)
    write(tmp_path / "en_a-ud-dev.conllu", "# sent_id = s1\n" + conllu("1 Near near ADP"))
    rows = [(s.language, s.parallel_id) for s in read(tmp_path, parallel=True)]
    assert rows == [("en", "s1"), ("fr", "s1")]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("1\tHi\thi\n", "line 1: '1\\tHi\\thi' is not a CoNLL-U word"),
        (conllu("1 Hi hi INTJ", "1 Ho ho INTJ"), "line 2: word 1 follows word 1"),
        ("# text = Ho\n" + conllu("1 Hi hi INTJ"), "line 2: the form 'Hi'"),
        ("# text = Hi there\n" + conllu("1 Hi hi INTJ"), "line 2: the words stop"),
        (conllu("1-2 du _ _", "1 de de ADP"), "line 1: the range ends at word 2"),
    ],
    ids=range(5),
)
def test_faults(tmp_path, content, told):
    assert f"a.conllu, {told}" in refusal(write(tmp_path / "a.conllu", content))
