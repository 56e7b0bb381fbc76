import csv
import unicodedata

import pytest

from tests.ingest.readers.reading import (
    assert_well_formed,
    forms,
    read,
    refusal,
    targets,
    texts,
    write,
)
from tests.ingest.readers.samples import MONEY, RECORDS, RIVER, TEXTS, delimited, grid, workbook

TWICE = "One bank faces the other bank, they say."
CSV = delimited(RECORDS)


@pytest.mark.parametrize(
    "row",
    [
        {"text": TWICE, "start": 25, "end": 29},
        {"text": TWICE, "start": "25.0", "end": "29.0", "word": "Bank"},
        {"text": TWICE, "char_start": 25, "word": "bank"},
        {"text": TWICE, "span": "25:29"},
        {"text": TWICE, "span": [25, 29]},
        {"text": TWICE, "token_index": 5},
        {"Sentence": TWICE, "Target Index": "5", "Target": "bank"},
        {"tokens": TWICE.split(), "token_index": 5},
        {"tokens": ["One bank", *TWICE.split()[2:]], "token_index": 4},
        {"tokens": repr(TWICE.split()), "token_index": 5},
        {"text": TWICE, "tokens": ["One bank faces", "the", "other", "bank"], "token_index": 3},
        {"sentence1": TWICE, "start1": 25, "end1": 29, "word": "bank"},
        {"text": "One bank faces the other [bank], they say."},
        {"text": "One bank faces the other [bank], they say.", "word": "bank"},
    ],
)
def test_ways_to_say_which_word(row):
    [sentence] = read([row])
    assert sentence.text == TWICE
    assert [(t.char_start, t.char_end, t.lemma) for t in targets([sentence])] == [(25, 29, "bank")]
    assert_well_formed(sentence)


@pytest.mark.parametrize(
    ("row", "form"),
    [
        ({"text": "The embankment hid the Bank's door.", "word": "bank"}, "Bank"),
        ({"text": "Two banks failed.", "word": "bank"}, "banks"),
        ({"text": "It took place today.", "lemma": "take_place"}, "took place"),
        ({"text": "A tower  crane fell.", "word": "tower crane"}, "tower  crane"),
        ({"text": "A tower crane fell.", "word": "tower crane", "token_index": 1}, "tower crane"),
        ({"text": "😀 A cafe\u0301, not a cafe.", "word": "café"}, "cafe\u0301"),
        ({"text": "😀 A cafe\u0301, not a cafe.", "word": "cafe"}, "cafe"),
        ({"text": "我去中国银行取钱。", "word": "银行"}, "银行"),
        ({"text": "나는 은행에 갔다.", "word": "은행"}, "은행"),
        ({"text": "I write C++ daily.", "word": "C++"}, "C++"),
        ({"text": " A bank. ", "start": 3, "end": 7}, "bank"),
        ({"text": "The [sic] old [bank].", "word": "bank"}, "bank"),
        ({"text": "[T]he old [...] [bank] failed [12]."}, "bank"),
        ({"text": "The [leaves] hid one leaf.", "lemma": "leaf"}, "leaves"),
        ({"text": "A [tower crane] and a crane.", "lemma": "crane"}, "tower crane"),
        ({"text": "He [took] it on.", "lemma": "assume"}, "took"),
        ({"text": r"The \[sic\] old [bank]."}, "bank"),
    ],
)
def test_the_target_is_one_token(row, form):
    [sentence] = read([row])
    assert [token.form for token in targets([sentence])] == [form]
    assert_well_formed(sentence)


@pytest.mark.parametrize(
    ("row", "told"),
    [
        ({"text": TWICE, "word": "bank"}, "'bank' occurs twice"),
        ({"text": "Banks line the bank.", "lemma": "bank"}, "'bank' occurs twice"),
        ({"text": "An embankment.", "word": "bank"}, "'bank' is not a word of"),
        ({"text": TWICE, "start": 4, "end": 7}, "'ban', which is part of a word"),
        ({"text": TWICE, "start": 4, "end": 99}, "4:99 is no word"),
        ({"text": TWICE, "start": -4, "end": 8}, "not a start and an end"),
        ({"text": TWICE, "token_index": 8}, "0 to 7"),
        ({"text": TWICE, "token_index": 2, "word": "bank"}, "points at 'faces'"),
        ({"text": "The bank failed.", "token_index": 2, "lemma": "bank"}, "count from 0"),
        ({"text": "The bank [sic] failed.", "lemma": "bank"}, "points at 'sic'"),
        (
            {"text": "A bank.", "tokens": ["A", "seal"], "token_index": 1},
            "columns={'text': 'tokens'}",
        ),
        (
            {"tokens": ["A", "bank"], "lemma": ["a", "bank"], "token_index": 1},
            "columns={'lemma': ''}",
        ),
        ({"text": {"en": "A bank."}}, "not one value"),
        ({"text": "A bank.", "target": 0}, "columns={'word': ''}"),
        ({"text": "A [bank] and a [river]."}, "2 words are marked"),
        ({"text": TWICE, "sense": "money"}, "nothing says which word"),
        ({"text": "", "word": "bank"}, "no text"),
        ({"text": TWICE, "language": "Klingonish"}, "not a language code"),
    ],
)
def test_what_is_unclear_is_reported(row, told):
    message = refusal([row])
    assert "record 1:" in message
    assert told in message


def test_all_faulty_lines_are_named_at_once(tmp_path):
    rows = [{"text": text, "word": "bank"} for text in ("A bank.", TWICE, "A bank.", TWICE, "No.")]
    message = refusal(write(tmp_path / "a.csv", delimited(rows)))
    assert "a.csv, line 3:" in message
    assert "lines 5, 6 too" in message


def test_brackets_in_a_few_rows_are_text(caplog):
    rows = ["He was [sic] here.", "She left.", "They stayed."]
    sentences = read([{"text": text} for text in rows])
    assert (texts(sentences), targets(sentences)) == (rows, [])
    assert "kept as text" in caplog.text


def test_roles_and_meta(caplog):
    rows = [
        {"text": "A [bank].", "pos": "n", "sense": "money; cash", "doc_id": 7, "lang": "eng"},
        {"text": "Two [banks].", "sense": f"{RIVER};{MONEY}", "meta": {"year": 1900.0}},
        {"text": "A [bank].", "pos": "Subst", "sense": ["a", "b"], "lemma": "Bank", "x": True},
    ]
    sentences = read(rows, meta={"x": "set"})
    assert [(t.lemma, t.pos, t.senses) for t in targets(sentences)] == [
        ("bank", "NOUN", ("money; cash",)),
        ("bank", "NOUN", (RIVER, MONEY)),
        ("Bank", None, ("a", "b")),
    ]
    assert (sentences[0].document, sentences[0].language) == ("7", "en")
    assert [s.meta for s in sentences[1:]] == [
        {"year": "1900", "x": "set"},
        {"pos": "Subst", "x": "set"},
    ]
    assert "'Subst'" in caplog.text


def test_composed_and_decomposed_labels_are_one():
    row = {"text": "Un [café].", "lemma": "café", "sense": "café.1"}
    decomposed = {name: unicodedata.normalize("NFD", value) for name, value in row.items()}
    assert {(t.lemma, t.senses) for t in targets(read([row, decomposed]))} == {
        ("café", ("café.1",))
    }


def test_columns_can_be_mapped_and_set_aside(tmp_path):
    file = write(tmp_path / "a.csv", "Satz;Wort;start\nEin Haus.;Haus;0:15\nEin Text.;Text;0:19\n")
    assert "its columns are 'Satz', 'Wort', 'start'" in refusal(file)
    assert "no column 'Sats'" in refusal(file, columns={"text": "Sats"})
    sentences = read(file, columns={"text": "satz", "word": "Wort", "start": ""})
    assert [token.form for token in targets(sentences)] == ["Haus", "Text"]
    assert sentences[0].meta == {"start": "0:15"}


def test_a_cell_that_says_text_is_no_header(tmp_path):
    file = write(tmp_path / "a.csv", "Satz,Wort\nEin Text.,Text\nEin Haus.,Haus\n")
    assert "its columns are 'Satz', 'Wort'" in refusal(file)


def test_a_bare_index_is_not_assumed_to_be_the_targets(caplog):
    rows = [{"index": 1, "text": "A bank."}]
    assert not targets(read(rows))
    assert "columns={'index': 'index'}" in caplog.text
    assert targets(read(rows, columns={"index": "index"}))[0].form == "bank"


def test_a_key_may_first_appear_late():
    rows = [{"text": "Hi"}] * 1000 + [{"text": "A bank.", "word": "bank"}]
    assert [token.form for token in targets(read(rows))] == ["bank"]


@pytest.mark.parametrize(
    "content",
    [
        delimited(RECORDS, ";"),
        "sep=;\n" + delimited(RECORDS, ";"),
        delimited(RECORDS, "\t", csv.QUOTE_ALL),
        delimited(RECORDS, ",", csv.QUOTE_ALL).replace(",", ", "),
        CSV.replace("text,word,sense", " TEXT ,Word,SENSE"),
        "Uses of bank,,,\nExported,today\n\n" + CSV,
        CSV.replace("\n", "\n,,,\n\n"),
        CSV.replace("\n", ",,\n"),
        delimited(RECORDS[:1]) + "\ufeff" + delimited(RECORDS[1:]),
    ],
    ids=range(9),
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(write(tmp_path / "a.csv", content)) == read(RECORDS)


@pytest.mark.parametrize(
    "lines",
    [
        ['"Wait, he said.', "Nothing came.", 'It is over."'],
        ['"Wait."', "Nothing came."],
        ['"Wait, now."', "Nothing came, ever."],
        ['He said "wait" twice.', '"Wait," he said.'],
    ],
)
def test_quotation_marks_in_a_corpus_tsv_are_text(tmp_path, lines):
    content = "text\tn\n" + "".join(f"{line}\t1\n" for line in lines)
    assert texts(read(write(tmp_path / "a.tsv", content))) == lines


@pytest.mark.parametrize("text", ['He said "wait".', "Two\nlines.", "A\ttab.", '"Wait"'])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_spreadsheets_quoting_is_undone(tmp_path, text, delimiter):
    rows = [{"n": 1, "text": text, "m": 1}, {"n": 2, "text": "Next.", "m": 2}]
    assert texts(read(write(tmp_path / "a.tsv", delimited(rows, delimiter)))) == [text, "Next."]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.csv", "text,n\nYes, sir,1\n", "line 2: the row has 3 cells"),
        ("a.csv", "text,n\nYes,1\nNo\n", "line 3: the row has only 1"),
        ("a.csv", 'text,n\nYes,1\n"No,2\nYes,3\n', "line 3: the row's quotation marks"),
        ("a.tsv", '"text"\n"A \\"big\\" bank."\n', "line 2: the row's quotation marks"),
        ("a.csv", "text,Text\nYes,No\n", "line 1: two columns are named"),
        ("a.csv", "text,n\nY\0s,1\n", "line 2: a NUL byte"),
        ("a.jsonl", '{"text": "Yes"}\n\n{"text": "No\n', "line 3: not a valid JSON object"),
        ("a.jsonl", '{"text": "Yes"}\n"No"\n', "line 2: not a valid JSON object"),
        ("a.jsonl", '{"text": "Yes"} {"text": "No"}\n', "line 1:"),
        ("a.jsonl", '{"text": "Yes"}\n{"txt": "No"}\n', "line 2: there is no 'text'"),
        ("a.json", '[\n{"text": "Yes"},\n{"text": "No"}', "line 3: not a valid JSON object"),
    ],
)
def test_malformed_tables(tmp_path, name, content, told):
    assert f"{name}, {told}" in refusal(write(tmp_path / name, content))


def test_workbooks(tmp_path):
    rows = grid(RECORDS)
    book = workbook(notes=[["About this"]], old=[["Title"], [], *rows[:2]], new=[rows[0], rows[2]])
    sentences = read(write(tmp_path / "a.xlsx", book))
    assert [(s.text, s.dataset, s.meta) for s in sentences] == [
        (TEXTS[0], "old", {"year": "1900"}),
        (TEXTS[1], "new", {"year": "2000"}),
    ]
    faulty = workbook(uses=[[], ["text", "word"], [TWICE, "bank"]])
    assert "b.xlsx, sheet 'uses', row 3:" in refusal(write(tmp_path / "b.xlsx", faulty))


def test_concordance(tmp_path):
    content = (
        'corpus,mine\nquery,"[lemma=""seal""]"\nReference,Left,KWIC,Right\n'
        "doc#1,ended . </s><s> A seal broke the,wax seals,today . </s><s> Then\n"
    )
    [sentence] = read(write(tmp_path / "a.csv", content), lemma="seal")
    assert forms(sentence) == ["A", "seal", "broke", "the", "wax seals", "today", "."]
    assert [(t.form, t.lemma) for t in targets([sentence])] == [("wax seals", "seal")]
    assert sentence.meta == {"Reference": "doc#1"}


def test_pairs():
    [pair] = read([{"premise": "A bank failed.", "hypothesis": "It shut", "label": "neutral"}])
    assert (pair.text_pair, pair.meta) == ("It shut", {"label": "neutral"})
    assert [(t.segment, t.char_start) for t in pair.tokens[3:]] == [(0, 13), (1, 0), (1, 3)]


def test_only_the_unclear_row_needs_mending(tmp_path):
    rows = [{"text": text, "word": "bank"} for text in ("A bank.", "No bank.", TWICE)]
    assert "in [brackets]" in refusal(rows)
    rows[2]["text"] = TWICE.replace("other bank", "other [bank]")
    assert [token.char_start for token in targets(read(rows))] == [2, 3, 25]


def test_missing_values_as_r_writes_them(tmp_path):
    content = "text,word,lemma,sense,pos,language,start,end\nNA banks,banks,NA,NA,NA,NA,NA,NA\n"
    [sentence] = read(write(tmp_path / "a.csv", content), language="en")
    assert (sentence.text, sentence.language) == ("NA banks", "en")
    assert [(t.lemma, t.pos, t.senses) for t in targets([sentence])] == [("bank", None, ())]


def test_senses_as_pandas_writes_a_list():
    [target] = targets(read([{"text": "A [bank].", "senses": "['a', 'b']"}]))
    assert target.senses == ("a", "b")


def test_a_second_column_of_text_is_mentioned(caplog):
    [sentence] = read([{"usage": "informal", "example": "A bank failed."}])
    assert (sentence.text, sentence.meta) == ("A bank failed.", {"usage": "informal"})
    assert "'usage' is kept in `meta`" in caplog.text


def test_a_named_column_shows_the_header_below_wide_titles(tmp_path):
    file = write(tmp_path / "a.csv", "Exported,today\nid,sentence\n1,A bank.\n")
    assert "columns={'text': 'NAME'}" in refusal(file)
    assert texts(read(file, columns={"text": "sentence"})) == ["A bank."]


@pytest.mark.parametrize(
    ("header", "cells", "text"),
    [
        ("Hit,Left,Keyword,Right", "1,the old,bank,failed", "the old bank failed"),
        ("Hit,Left,Search Term,Right", "1,the old,bank,failed", "the old bank failed"),
        ("from,pre,keyword,post", "3,the old,bank,failed", "the old bank failed"),
        ("n,left,kwic,right", "1,我去,银行,取钱。", "我去银行取钱。"),
    ],
)
def test_concordances_of_other_tools(tmp_path, header, cells, text):
    [sentence] = read(write(tmp_path / "a.csv", f"{header}\n{cells}\n"))
    assert sentence.text == text
    assert [token.form for token in targets([sentence])] == [cells.split(",")[2]]


def test_a_concordance_with_unknown_headings_is_told_its_three_roles(tmp_path):
    path = write(tmp_path / "a.csv", "davor;Treffer;danach\nSie saß auf der;Bank;im Park.\n")
    assert "'kwic': 'NAME'" in refusal(path)
    sentences = read(path, columns={"left": "davor", "kwic": "Treffer", "right": "danach"})
    assert [token.form for token in targets(sentences)] == ["Bank"]
