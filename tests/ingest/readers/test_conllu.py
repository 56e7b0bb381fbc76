import pytest

from sensebase.ingest.records import Syntax
from tests.ingest.readers.reading import forms, read, refusal, texts, write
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
        ("# text = Ho\n" + conllu("1 Hi hi INTJ"), "line 2: the words and `# text` part"),
        ("# text = Hi there\n" + conllu("1 Hi hi INTJ"), "line 2: the words and `# text` part"),
        (conllu("1-2 du _ _", "1 de de ADP"), "line 1: the range ends at word 2"),
    ],
    ids=range(5),
)
def test_faults(tmp_path, content, told):
    assert f"a.conllu, {told}" in refusal(write(tmp_path / "a.conllu", content))


def table(*lines):
    """Cells are separated by spaces here, and `~` is a space within one."""
    return "".join(
        (line if line.startswith("# ") else line.replace(" ", "\t").replace("~", " ")) + "\n"
        for line in lines
    )


OWLS = [
    "1 Owls owl NOUN NNS Number=Plur 2 nsubj 2:nsubj _",
    "2 hunt hunt VERB VBP Mood=Ind|Tense=Pres 0 root 0:root SpaceAfter=No|Checked",
    "3 . . PUNCT . _ 2 punct 2:punct _",
]


def test_every_column_is_kept(tmp_path):
    content = table("# text = Owls hunt.", *OWLS)
    [sentence] = read(write(tmp_path / "a.conllu", content))
    features, misc = {"Mood": "Ind", "Tense": "Pres"}, {"SpaceAfter": "No", "Checked": ""}
    assert sentence.tokens[1].syntax == Syntax(2, "VBP", features, 0, "root", "0:root", misc, {})
    assert list(sentence.lines) == content.splitlines()


def test_spaces_after_a_row_change_nothing(tmp_path):
    content = table(*OWLS)
    clean = read(write(tmp_path / "a.conllu", content))
    assert read(write(tmp_path / "a.conllu", content.replace("\n", " \t\n"))) == clean


def test_a_phrase_that_becomes_one_token_has_the_syntax_of_its_head(tmp_path):
    [sentence] = read(write(tmp_path / "a.conllu", table(*OWLS)), lemma="owl hunt")
    assert [(t.form, t.syntax.deprel) for t in sentence.tokens] == [
        ("Owls hunt", "root"),
        (".", "punct"),
    ]


@pytest.mark.parametrize("name", ["a.cupt", "a.conllup", "a.txt", "a.unknown"])
def test_columns_that_the_file_names(tmp_path, name):
    content = table(
        "# global.columns = FORM UPOS LEMMA PARSEME:MWE",
        *["Gave VERB give 1:VPC.full", "#\tSYM # *", "up ADP up 1", "", "Done VERB do *"],
    )
    first, second = read(write(tmp_path / name, content))
    assert (first.text, second.text) == ("Gave # up", "Done")
    assert [(t.lemma, t.pos) for t in first.tokens][::2] == [("give", "VERB"), ("up", "ADP")]
    assert first.tokens[0].syntax.extra == {"PARSEME:MWE": "1:VPC.full"}


@pytest.mark.parametrize("name", ["a.conllulex", "a.txt"])
def test_further_columns_with_no_names(tmp_path, name):
    [sentence] = read(write(tmp_path / name, table(*(f"{row} _ n.X" for row in OWLS))))
    assert (sentence.text, sentence.tokens[0].lemma) == ("Owls hunt.", "owl")
    assert sentence.tokens[0].syntax.extra == {"12": "n.X"}


def test_other_wide_layouts_are_not_taken_for_conllu(tmp_path):
    content = table("1 Owls owl owl NNS NNS _ _ 2 2 SBJ SBJ _ _")
    assert "global.columns" in refusal(write(tmp_path / "a.conll", content))


@pytest.mark.parametrize("space", [" ", "\n", "\n\n", "\u00a0"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_tokens_of_whitespace_are_left_out(tmp_path, space, ending):
    row = f"4\t{space}\t{space}\tSPACE\t_SP\t_\t3\tdep\t_\tSpaceAfter=No\n"
    content = table(*OWLS) + row + table("5 Yes yes INTJ UH _ 2 dep _ _", "", *OWLS)
    first, second = read(write(tmp_path / "a.conllu", content.replace("\n", ending)))
    assert (forms(first), second.text) == (["Owls", "hunt", ".", "Yes"], "Owls hunt.")
    assert first.tokens[-1].syntax.id == 5


def test_a_faulty_sentence_can_be_skipped(tmp_path, caplog):
    file = write(tmp_path / "a.conllu", table(*OWLS, "", *OWLS[::2], "", *OWLS))
    assert "skip_faulty=True" in refusal(file)
    assert texts(read(file, skip_faulty=True)) == ["Owls hunt."] * 2
    assert "line 6: word 3 follows word 1" in caplog.text


def test_a_tab_in_a_comment_does_not_make_it_a_word(tmp_path):
    commented = "#id\t1\n1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n"
    plus = "# global.columns = FORM LEMMA\n#tag\ttag\n"
    assert [s.text for s in read(write(tmp_path / "a.conllu", commented))] == ["Hi"]
    assert [s.text for s in read(write(tmp_path / "a.conllup", plus))] == ["#tag"]


SENSED = conllu(
    "1 The the DET WSD=non-content-word",
    "2-3 sandbank _ _ WSD=shoal",
    "2 sand sand NOUN",
    "3 bank bank NOUN",
    "4 moved move VERB SpaceAfter=No|WSD=move-2,PSC|Mine=shift",
    "5 . . PUNCT WSD=sense-not-found",
)


def test_senses_in_misc(tmp_path):
    def senses(**options):
        [sentence] = read(file, **options)
        return [(t.form, t.senses) for t in sentence.tokens if t.is_target]

    file = write(tmp_path / "a.conllu", SENSED)
    assert senses() == [("sand", ("shoal",)), ("bank", ("shoal",)), ("moved", ("move-2",))]
    assert senses(columns={"sense": "Mine"}) == [("moved", ("shift",))]
    assert senses(columns={"sense": ""}) == []
    assert "has no 'Yours'" in refusal(file, columns={"sense": "Yours"})


def test_elexis_names_give_the_language_and_the_aligned_rows(tmp_path):
    for code in ("en", "nl"):
        write(tmp_path / f"elexis-wsd-{code}_corpus.conllu", f"# sent_id = 7.{code}\n{SENSED}")
    rows = [(s.language, s.parallel_id) for s in read(tmp_path, parallel=True)]
    assert rows == [("en", "7"), ("nl", "7")]


def test_words_that_differ_a_little_from_the_text_are_found_in_it(tmp_path, caplog):
    text = "Prefieren acercarse a los 30 000 vecinos"
    rows = ["1 Prefieren _ _", "2 a _ _", "3-4 acercarse _ _", "3 acercar _ _", "4 se _ _"]
    content = f"# text = {text}\n" + conllu(*rows, "6 los _ _", "7 30000 _ _", "8 vecinos _ _")
    [sentence] = read(write(tmp_path / "a.conllu", content))
    assert forms(sentence) == ["Prefieren", "acercar", "se", "a", "los", "30 000", "vecinos"]
    assert all(text[t.char_start : t.char_end] == t.form for t in sentence.tokens)
    assert "line 2: the words differ a little" in caplog.text
