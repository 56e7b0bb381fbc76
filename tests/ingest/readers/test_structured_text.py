"""Text with a structure is read as that structure, or refused. It is never stored as prose."""

import pytest

from tests.ingest.readers.reading import read, refusal, targets, texts, write

LINES = ["The old mill stood by the weir .", "Two mills burned down .", "We toured a mill ."]
HITS = [
    ("The old", "mill", "stood by the weir ."),
    ("Two", "mills", "burned down ."),
    ("We toured a", "mill", "."),
]


def lines(layout):
    return "".join(
        layout.format(n=n, text=text, left=left, hit=hit, right=right) + "\n"
        for n, (text, (left, hit, right)) in enumerate(zip(LINES, HITS, strict=True), 1)
    )


def tagged(text, tag):
    return " ".join(word if word in ("<<<", ">>>") else word + tag for word in text.split())


def hits(file, **options):
    sentences = read(file, **options)
    return texts(sentences), [token.form for token in targets(sentences)]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (lines("{n}\t{text}"), "a number and a tab"),
        (lines("doc-{n}\t{text}"), "columns"),
        (lines("{text}\tpositive"), "columns"),
        (lines("{n}\tA1\t{left}\t{hit}\t{right}\ta\tb\tc\t41\t41"), "a number and a tab"),
        (lines("{n},{text}"), "columns"),
        ("Mills\nA list\nOf 1900\n" + lines("{left}\t{hit}\t{right}"), "columns"),
        (lines("doc#{n} | {text}"), "columns"),
        (lines("{n}. {text}"), "numbered lines"),
        (lines("3:{n} {text}"), "numbered lines"),
        (lines("  {n}: {left} <{hit}> {right}"), "a hit"),
        (lines("<s> {text} </s>"), "markup"),
        (lines("{left} <<< {hit} >>> {right}"), "marks"),
        (lines("{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n"), "subtitles"),
        (lines("__label__{n} {text}"), "a label"),
        (lines("{hit} NN I-NP O"), "its tags"),
        ("\n".join(tagged(text, "/nn") for text in LINES), "a tag on each word"),
        ('[\n  {"text": "A mill."}\n]', "reader='jsonl'"),
        ('[["A", "mill"]]', "reader='jsonl'"),
        (lines("{n} {text}").lower(), "numbered lines"),
        (lines("{n}{n}7 {text}"), "numbered lines"),
        ("# Corpus: mills\n# Hits: 3\n" + lines("#{n} {left} < {hit} > {right}"), "a hit"),
        (lines("{left:>20}    {hit}    {right}"), "spaces align"),
        ("".join(f"<s>\n{text}\n</s>\n" for text in LINES), "mark"),
        ("COSMAS II\n\n" + lines("{left} <B>{hit}</> {right} (A{n} Blatt)"), "COSMAS II"),
        (lines("(S (NP (DT A) (NN {hit})) (VP (VBD stood)))"), "parse trees"),
        (lines("A DT\n{hit} NN\nstood VBD\n"), "its tags"),
    ],
    ids=range(26),
)
@pytest.mark.parametrize("name", ["a.txt", "a.data"])
def test_structure_is_refused_unless_text_is_asked_for(tmp_path, name, content, told):
    file = write(tmp_path / name, content)
    assert told in refusal(file)
    assert read(file, reader="text")


@pytest.mark.parametrize(
    "content",
    [
        lines("\t{text}"),
        "Chapter 1\n\n1. Mills\n" + lines("{text}"),
        "[Enter the miller]\n" + lines("MILLER: {text}"),
        "He paid 1,200 for it.\nShe paid 3,400 or so.\nThey paid 5,600",
        "我喜欢银行,他来了\n你好,世界\n下雨了,回家吧",
        "the <unk> stood by\na <unk> burned\nwe toured it",
        "1914 was hard.\n1915 was harder.\n1916 brought no peace.",
        "30 Männer kamen.\n12 Hunde bellten.\n4 Mühlen brannten.",
        "[[Mill]] is a word.",
        '["Hush," he said.] The mill stood still.',
    ],
    ids=range(10),
)
def test_prose_is_not_refused(tmp_path, content):
    assert read(write(tmp_path / "a.txt", content))


def test_an_unknown_ending_is_mentioned_and_needs_prose(tmp_path, caplog):
    assert texts(read(write(tmp_path / "a.raw", lines("{text}")))) == LINES
    assert "unknown ending .raw" in caplog.text
    assert "keys and values" in refusal(write(tmp_path / "a.yaml", lines("- text: {text}")))
    assert "few words" in refusal(write(tmp_path / "a.vec", lines("{hit} 0.{n}5 -0.25 1.5")))
    assert "few words" in refusal(write(tmp_path / "a.out", ""))


def test_in_a_folder_it_is_passed_over_with_the_reason(tmp_path, caplog):
    write(tmp_path / "a.txt", lines("{n}\t{text}"))
    assert "a number and a tab" in refusal(tmp_path)
    write(tmp_path / "b.txt", lines("{text}"))
    assert texts(read(tmp_path)) == LINES
    assert "a.txt is not plain text" in caplog.text


def test_columns_with_no_header_are_named_by_number(tmp_path):
    file = write(tmp_path / "a.txt", f"2\t{LINES[0]}\n1\t{LINES[1]}\n3\t{LINES[2]}\n")
    assert "columns={'text': '2'}" in refusal(file)
    assert hits(file, columns={"text": "2"}) == (LINES, [])
    assert read(file, columns={"text": "2"})[0].meta == {"column 1": "2"}
    assert hits(file, columns={"text": "2", "index": "1"}) == (LINES, ["mill", "mills", "mill"])
    assert "has no column '3'" in refusal(file, columns={"text": "3"})


@pytest.mark.parametrize(("header", "name"), [("", "2"), ("n,text\n", "2"), ("0,1\n", "1")])
def test_a_header_is_no_row_even_if_columns_are_numbered(tmp_path, header, name):
    file = write(tmp_path / "a.csv", header + lines("{n},{text}"))
    assert texts(read(file, columns={"text": name})) == LINES


def test_a_first_row_that_says_text_is_no_header(tmp_path):
    file = write(tmp_path / "a.txt", "1\tText.\n2\tA mill.\n")
    assert texts(read(file, columns={"text": "2"})) == ["Text.", "A mill."]


SKETCH = 'corpus: mills\nsize: 3\nquery: Query:[lemma="mill"]\n'
CQPWEB = "Number of hit\tText ID\t"


@pytest.mark.parametrize(
    "content",
    [
        SKETCH
        + "Reference,Sentence\n"
        + lines("doc#{n} | so , then . </s><s> {left} <coll>{hit}</coll> {right} </s><s> A | b "),
        SKETCH + "Reference,Left,KWIC,Right\n" + lines("doc#{n} | <s> {left} | {hit} | {right}"),
        '"corpus","mills"\n"Reference","Left","KWIC","Right"\n'
        + lines('"doc#{n}","{left}","{hit}","{right}"'),
        '"corpus","mills"\n"Reference","Sentence"\n'
        + lines('"doc#{n}","<s> {left} <coll> {hit} </coll> {right} </s>"'),
        "Reference\tSentence\n" + lines("doc#{n}\t<s> {left} <coll>{hit}</coll> {right} </s>"),
        f"{CQPWEB}Context before\tQuery item\tContext after\n"
        + lines("{n}\tA\t{left}\t<<< {hit} >>>\t{right}"),
        f"{CQPWEB}Concordance line\n" + lines("{n}\tA\t{left} <<< {hit} >>> {right}"),
        "Mills\n\nNumber of hit;Concordance line\n" + lines("{n};{left} <<< {hit} >>> {right}"),
    ],
    ids=range(8),
)
def test_a_concordancers_marks_give_the_target(tmp_path, content):
    assert hits(write(tmp_path / "a.txt", content)) == (LINES, ["mill", "mills", "mill"])


def test_a_hit_of_several_words_is_one_target():
    row = {"text": "<s> An old <coll>water</coll> <coll>mill</coll>, idle. </s>"}
    assert hits([row]) == (["An old water mill, idle."], ["water mill"])


@pytest.mark.parametrize("tag", ["_NN1", "/lemma/NN"])
def test_tags_on_a_concordances_words_are_left_out(caplog, tag):
    cells = [[tagged(cell, tag) for cell in hit] for hit in HITS]
    in_columns = [dict(zip(("left", "kwic", "right"), row, strict=True)) for row in cells]
    in_lines = [{"text": "{} <<< {} >>> {}".format(*row)} for row in cells]
    assert hits(in_columns) == hits(in_lines) == (LINES, ["mill", "mills", "mill"])
    assert "carry tags" in caplog.text


@pytest.mark.parametrize(
    "row", [{"left": "An old", "kwic": "mill/NN", "right": "."}, {"text": "A_DT mill_NN ._."}]
)
def test_tags_that_may_be_text_are_mentioned(caplog, row):
    assert "NN" in read([row])[0].text
    assert "seem to carry tags" in caplog.text


@pytest.mark.parametrize("mark", ["<word>{}</word>", "<WSD>{}</WSD>", "<B>{}</>"])
def test_a_data_sets_marks_give_the_target(mark):
    rows = [
        {"text": f"{a}  {mark.format(b)} {c}", "text_pair": mark.format("x")} for a, b, c in HITS
    ]
    assert hits(rows) == (LINES, ["mill", "mills", "mill"])
    assert read(rows)[0].text_pair == "x"


@pytest.mark.parametrize(
    ("hit", "word"),
    [
        ("mill.", "mill"),
        ("“mills,”", "mills"),
        ("U.S.,", "U.S."),
        ("'s", "'s"),
        ("'mill',", "mill"),
        ("mill--", "mill"),
        ("?", "?"),
        ("C#", "C#"),
    ],
)
def test_punctuation_in_a_hit_stays_in_the_text(hit, word):
    assert hits([{"left": "An old", "kwic": hit, "right": "So"}]) == ([f"An old {hit} So"], [word])


@pytest.mark.parametrize("ending", ["\t\t\n", "\n"])
def test_korps_notes_are_no_rows(tmp_path, ending):
    content = "left context\tmatch\tright_context\n" + lines("{left}\t{hit}\t{right}")
    file = write(tmp_path / "a.tsv", f"{content}{ending}## Total hits: 3{ending}")
    assert hits(file) == (LINES, ["mill", "mills", "mill"])


@pytest.mark.parametrize("mark", ["<b>mill</b>", "**mill**", "{{mill}}"])
def test_marks_that_may_be_emphasis_are_kept_and_named(caplog, mark):
    assert hits([{"text": f"A {mark}."}]) == ([f"A {mark}."], [])
    assert f"marks such as {mark!r}" in caplog.text
