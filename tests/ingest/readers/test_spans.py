"""A row's offsets, indexes and brackets, held against its word or lemma."""

import pytest

from tests.ingest.readers.reading import assert_well_formed, read, refusal, targets, texts, write
from tests.ingest.readers.samples import delimited

DWUG = "lemma\tgrouping\tidentifier\tcontext\tindexes_target_token\n"


def found(data, **options):
    sentences = read(data, **options)
    for sentence in sentences:
        assert_well_formed(sentence)
    return [token.form for token in targets(sentences)]


def at(text, *pieces):
    return ",".join(f"{text.index(p)}:{text.index(p) + len(p)}" for p in pieces)


def uses(tmp_path, lemma, *rows):
    lines = (f"{lemma}\t1\tu{n}\t{text}\t{span}\n" for n, (text, span) in enumerate(rows))
    return write(tmp_path / "uses.csv", DWUG + "".join(lines))


@pytest.mark.parametrize(
    ("language", "lemma", "text", "form"),
    [
        ("en", "mole", "A big old mole dug up the lawn.", "mole"),
        ("en", "mole", "A few old moles dug up the lawn.", "moles"),
        ("en", "mole_hill", "We saw a big mole hill in the park.", "mole hill"),
        ("de", "Tor", "Vor dem alten Thore stand ein Wagen.", "Thore"),
        ("ko", "다리", "우리는 긴 다리를 건너서 갔다.", "다리"),
        ("zh", "图书馆", "我们今天去图书馆看了很多书。", "图书馆"),
    ],
)
def test_offsets_that_slipped_are_refused(language, lemma, text, form):
    start, end = text.index(form), text.index(form) + len(form)
    row = {"text": text, "lemma": lemma, "language": language}
    assert found([row | {"start": start, "end": end}]) == [form]
    for shift in (-4, -3, -2, -1, 1, 2, 3, 4, 5):
        assert "record 1:" in refusal([row | {"start": start + shift, "end": end + shift}]), shift


@pytest.mark.parametrize(
    ("language", "lemma", "text", "form"),
    [
        ("en", "well", "He sings better than well.", "better"),
        ("en", "mill", "The windmill is no mill.", "windmill"),
        ("de", "Tor", "Das Stadttor ist kein Tor.", "Stadttor"),
        ("es", "ir", "Fue a donde quiso ir.", "Fue"),
        (None, "sein", "Er war, wo wir sein wollen.", "war"),
        (None, "человек", "Люди видят, что человек идёт.", "Люди"),
    ],
)
def test_an_irregular_form_beside_its_lemma_gets_a_notice(caplog, language, lemma, text, form):
    row = {"text": text, "lemma": lemma, "language": language, "span": at(text, form)}
    assert found([row]) == [form]
    assert "not a known form" in caplog.text


@pytest.mark.parametrize("piece", ["man ", "river"])
def test_another_word_beside_the_lemma_is_refused(piece):
    text = "A man saw a mole by the river."
    assert "used elsewhere" in refusal([{"text": text, "lemma": "mole", "span": at(text, piece)}])


@pytest.mark.parametrize(
    ("language", "text", "word"),
    [
        ("ru", "Все знают всё.", "всё"),
        ("de", "Die Maße der Masse.", "Masse"),
        ("ar", "العَلَم غير العِلْم", "العِلْم"),
    ],
)
def test_the_words_own_spelling_wins_over_another(language, text, word):
    [target] = targets(read([{"text": text, "word": word}], language=language))
    assert target.char_start == text.index(word)


def test_arabic_keeps_alef_maksura_apart_from_yeh():
    assert found([{"text": "سلم علي على الرجل"}], language="ar", lemma="علي") == ["علي"]


def test_dwug_keeps_its_own_tags_without_a_notice(tmp_path, caplog):
    content = "pos\t" + DWUG + "VVFIN\tgehen\t1\tu\tEr geht.\t3:7\n"
    [sentence] = read(write(tmp_path / "uses.csv", content), language="de")
    assert sentence.meta["pos"] == "VVFIN"
    assert not caplog.text


def test_dwug_is_checked_too(tmp_path):
    text = "Der alte Hahn saß auf dem Zaun."
    file = uses(tmp_path, "Hahn", (text, "9:13"), (text, "14:17"), (text, "7:11"))
    message = refusal(file, language="de")
    assert "line 3: the row points at 'saß'" in message
    assert "line 4: 7:11 is 'e Ha'" in message


@pytest.mark.parametrize("other", ["A mole dug.", 'The "mole" dug.'])
@pytest.mark.parametrize("counts_quoting", [True, False])
def test_a_quoted_cell_and_offsets_that_may_count_its_marks(tmp_path, other, counts_quoting):
    text = 'He said "hush" and "look" as a mole came up.'
    written = '"' + text.replace('"', '""') + '"'
    span = at(written if counts_quoting else text, "mole")
    file = uses(tmp_path, "mole_nn", (other, at(other, "mole")), (written, span))
    assert (texts(read(file)), found(file)) == ([other, text], ["mole", "mole"])


@pytest.mark.parametrize(
    ("before", "start"),
    [("Café 😀😀", 10), ("Café 😀😀", 15), ("Cafe\u0301, de\u0301ja\u0300", 11), ("A\nb\nc", 8)],
    ids=["utf-16", "bytes", "composed", "crlf"],
)
def test_offsets_in_other_units_are_read_if_they_give_the_word(before, start):
    row = {"text": f"{before} mole and more moles", "start": start, "end": start + 4}
    assert [t.char_start for t in targets(read([row | {"word": "mole"}]))] == [len(before) + 1]
    assert "part of a word" in refusal([row])


@pytest.mark.parametrize(
    ("row", "form"),
    [
        ({"text": "Der Wetterhahn dreht sich.", "lemma": "Hahn", "language": "de"}, "hahn"),
        ({"text": "Die Wetterhähne drehen sich.", "lemma": "Hahn", "language": "de"}, "hähne"),
        ({"text": "Hän osti kirjanmerkin.", "word": "kirja", "language": "fi"}, "kirjan"),
        ({"text": "A régi várban laktak.", "lemma": "vár", "language": "hu"}, "vár"),
        ({"text": "어제 눈이 왔다.", "lemma": "눈"}, "눈"),
        ({"text": "어제 눈이 왔다."}, "눈"),
        ({"text": "밥을 먹었다.", "lemma": "먹다"}, "먹"),
    ],
)
def test_a_target_may_be_part_of_a_written_word(caplog, row, form):
    assert found([row | {"span": at(row["text"], form)}]) == [form]
    assert "target" not in caplog.text


def test_a_stem_that_nothing_confirms_is_mentioned(caplog):
    row = {"text": "A régi várban laktak.", "span": "7:10"}
    assert "part of a word" in refusal([row])
    assert found([row], language="hu") == ["vár"]
    assert "record 1: the target ends inside a word" in caplog.text


@pytest.mark.parametrize(
    ("row", "form"),
    [
        ({"text": "He took it on.", "lemma": "assume"}, "took"),
        ({"text": "Mrs Hall is a kind person.", "lemma": "person"}, "Mrs Hall"),
        ({"text": "He 's what he was .", "lemma": "be"}, "'s"),
        ({"text": "A mole dug here.", "sense": "mole%1:05:00::"}, "here"),
    ],
)
def test_a_target_unlike_its_lemma_is_mentioned(caplog, row, form):
    assert found([row | {"span": at(row["text"], form)}]) == [form]
    assert f"such as {form!r} for" in caplog.text


@pytest.mark.parametrize("text", ["We saw a mole, too", "We saw a mole.", "We saw a mole"])
def test_an_end_that_is_one_late(text):
    assert found([{"text": text, "word": "mole", "span": "9-14"}]) == ["mole"]


@pytest.mark.parametrize(
    "row",
    [
        {"span": "4:8,20:25"},
        {"span": "20-25; 4-8"},
        {"span": [[4, 8], [20, 25]]},
        {"start": [4, 20], "end": [8, 25]},
        {"token_index": "1, 5"},
        {"token_index": [1, 5]},
        {"text": "One [mole] met my two [moles]."},
    ],
)
def test_a_row_may_have_several_uses(row):
    common = {"text": "One mole met my two moles.", "word": "mole", "sense": "a", "identifier": "u"}
    [sentence] = read([common | row])
    assert [(t.form, t.lemma, t.senses, t.instance_id) for t in targets([sentence])] == [
        ("mole", "mole", ("a",), "u"),
        ("moles", "mole", ("a",), "u#2"),
    ]
    assert_well_formed(sentence)


@pytest.mark.parametrize(
    "row",
    [
        {"lemma": "give_up", "span": "4:8;17:19"},
        {"lemma": "give up", "token_index": [1, 4]},
        {"lemma": "give up", "text": "She [gave] the job [up]."},
        {"lemma": "give up", "word": "gave … up"},
    ],
)
def test_a_target_may_be_in_pieces(caplog, row):
    sentences = read([{"text": "She gave the job up."} | row])
    assert [(t.form, t.lemma) for t in targets(sentences)] == [
        ("gave", "give_up"),
        ("up", "give_up"),
    ]
    assert "is in pieces" in caplog.text


def test_pieces_in_another_order_or_side_by_side():
    text = "Er hört bald auf."
    row = {"text": text, "lemma": "aufhören", "span": at(text, "hört", "auf")}
    assert found([row], language="de") == ["hört", "auf"]
    assert found([{"text": "She gave up.", "lemma": "give up", "span": "4:8,9:11"}]) == ["gave up"]


@pytest.mark.parametrize(
    ("span", "told"),
    [("4:8,9:12", "points at 'met'"), ("4:8,6:12", "overlaps"), ("4:8,20", "not a start and")],
)
def test_each_of_several_spans_is_checked(span, told):
    assert told in refusal([{"text": "One mole met my two moles.", "word": "mole", "span": span}])


def test_published_layouts_need_no_options():
    russe = {"context_id": 1, "word": "лук", "gold_sense_id": 2, "positions": "8-13"}
    axolotl = {"usage_id": "u1", "word": "vesi", "orth": "wesi", "sense_id": "v1"}
    [onion] = targets(read([russe | {"context": "Пирог с луком"}], language="ru"))
    [water] = targets(read([axolotl | {"example": "kylmä wesi", "indices_target_token": "6:10"}]))
    assert (onion.form, onion.lemma, onion.senses) == ("луком", "лук", ("2",))
    assert (water.form, water.lemma, water.instance_id) == ("wesi", "vesi", "u1")


@pytest.mark.parametrize(
    ("row", "form"),
    [
        ({"text": "Irmak taştı.", "word": "ırmak", "language": "tr"}, "Irmak"),
        ({"text": "Нам нужна мука\u0301.", "word": "мука"}, "мука\u0301"),
        ({"text": "A gar\u00adden gate.", "word": "garden gate"}, "gar\u00adden gate"),
        ({"text": "يك روز", "word": "یک"}, "يك"),
    ],
)
def test_a_word_is_found_in_another_spelling(row, form):
    assert found([row]) == [form]


def test_faulty_rows_are_refused_together_or_skipped_and_listed(tmp_path, caplog):
    rows = ["A mole dug.", "A vole dug.", "Mole met mole.", "No mole came."]
    content = delimited([{"text": text, "word": "mole"} for text in rows]) + "Yes, a mole,mole\n"
    file = write(tmp_path / "a.csv", content)
    reasons = ["line 3: 'mole' is not a word", "line 4: 'mole' occurs twice", "line 6: the row has"]
    message = refusal(file)
    assert all(reason in message for reason in [*reasons, "skip_faulty=True"])
    assert texts(read(file, skip_faulty=True)) == [rows[0], rows[3]]
    assert all(reason in caplog.text for reason in [*reasons, "3 skipped"])


def test_a_broken_line_of_json_can_be_skipped(tmp_path, caplog):
    file = write(tmp_path / "a.jsonl", '{"text": "One\n{"text": "Two."}\n')
    assert texts(read(file, skip_faulty=True)) == ["Two."]
    assert "line 1: not a valid JSON object" in caplog.text


def test_a_skipped_row_does_not_shift_its_translations(tmp_path):
    write(tmp_path / "a.en.csv", "text\nOne\nYes, two\nThree\n")
    write(tmp_path / "a.de.csv", "text\nEins\nZwei\nDrei\n")
    sentences = read(tmp_path, parallel=True, skip_faulty=True)
    assert [s.text for s in sentences if s.parallel_id == "a:3"] == ["Drei", "Three"]
