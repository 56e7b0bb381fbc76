import pytest

from sensebase.errors import InputError
from sensebase.ingest.readers.languages import split_language
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from tests.ingest.readers.reading import read, refusal, write

pytestmark = pytest.mark.usefixtures("no_guessed_lemmas")


def rows(data, **options):
    return [(s.parallel_id, s.language, s.text) for s in read(data, parallel=True, **options)]


@pytest.mark.parametrize(
    ("name", "rest", "language"),
    [
        ("multinli.train.no.tsv", "multinli.train", "no"),
        ("news-ref.nob.txt", "news-ref", "no"),
        ("news-ref.zho-CN.txt", "news-ref", "zh"),
        ("news-ref.aze-Latn.txt", "news-ref", "az"),
        ("news-ref.arb.txt", "news-ref", "ar"),
        ("news-ref.ckb.txt", "news-ref", "ckb"),
        ("talks.de-en.de", "talks.de-en", "de"),
        ("ast_Latn.dev", "dev", "ast"),
        ("dev_fr.txt", "dev", "fr"),
        ("en.txt", "", "en"),
        ("news.dev.txt", "news.dev", None),
        ("one.txt", "one", None),
    ],
)
def test_language_in_a_file_name(name, rest, language):
    assert split_language(name) == (rest, language)


def test_lines_are_never_split_and_a_gap_shifts_nothing(tmp_path):
    write(tmp_path / "news-src.eng.txt", "One. Two\u2028three\x1dfour.\r\nFive.\r\nSix.\r\n\r\n")
    german = write(tmp_path / "news-ref.deu.txt", "Eins.\n\nSechs.")
    assert rows(tmp_path) == [
        ("news:1", "de", "Eins."),
        ("news:3", "de", "Sechs."),
        ("news:1", "en", "One. Two\u2028three\x1dfour."),
        ("news:2", "en", "Five."),
        ("news:3", "en", "Six."),
    ]
    assert rows(german) == rows(tmp_path)[:2]


def test_a_line_of_short_words_is_no_header(tmp_path):
    assert rows(write(tmp_path / "es.txt", "Si, no\nYa.\n")) == [
        ("1", "es", "Si, no"),
        ("2", "es", "Ya."),
    ]


def test_unequal_files_are_refused_before_any_is_read(tmp_path):
    write(tmp_path / "a.en.txt", "One\nTwo\nThree\n")
    write(tmp_path / "a.de.txt", "Eins\nZwei\n")
    with (
        pytest.raises(InputError, match=r"2 in \S*a\.de\.txt; 3 in \S*a\.en\.txt"),
        open_sources(tmp_path, ReadOptions(parallel=True)),
    ):
        pass


def test_the_last_translation_may_be_missing(tmp_path):
    write(tmp_path / "en.txt", "One\nTwo\n")
    write(tmp_path / "de.txt", "Eins\n\n")
    assert rows(tmp_path) == [("1", "de", "Eins"), ("1", "en", "One"), ("2", "en", "Two")]


def test_pairs_in_a_table_per_language(tmp_path):
    write(tmp_path / "nli.en.tsv", 'premise\thypo\tlabel\n"A\tB\tx\nC\tD\ty\nE"\tF\tz\n')
    write(tmp_path / "nli.de.tsv", "premise\thypo\tlabel\n\t\t\nK\t\ty\nM\tN\tz\n")
    pairs = [(s.parallel_id, s.text, s.text_pair) for s in read(tmp_path, parallel=True)]
    assert pairs == [
        ("nli:3", "M", "N"),
        ("nli:1", '"A', "B"),
        ("nli:2", "C", "D"),
        ("nli:3", 'E"', "F"),
    ]
    write(tmp_path / "nli.fr.tsv", "premise\thypo\tlabel\nA\tB\tx\n")
    assert "nli.fr.tsv; 3 in" in refusal(tmp_path, parallel=True)


@pytest.mark.parametrize(
    "layout", ["{split}.{language}", "{split}/{language}.txt", "{language}/{split}.txt"]
)
def test_splits_never_meet(tmp_path, layout):
    for split, content in {"dev": "a\n", "test": "b\nc\n"}.items():
        for language in ("en", "de"):
            write(tmp_path / layout.format(split=split, language=language), content)
    found = rows(tmp_path)
    assert len(found) == 6
    assert len({row_id for row_id, _, _ in found}) == len({(i, text) for i, _, text in found}) == 3


def test_two_files_of_one_language(tmp_path):
    for code in ("zho-CN", "zho-TW", "eng"):
        write(tmp_path / f"a.{code}.txt", code)
    assert "are both the 'zh' side" in refusal(tmp_path, parallel=True)


def test_a_file_must_have_a_language(tmp_path):
    file = write(tmp_path / "original.txt", "One\n")
    assert "language of" in refusal(file, parallel=True)
    assert rows(file, language="en") == [("original:1", "en", "One")]


def test_a_column_per_language(tmp_path):
    file = write(tmp_path / "a.tsv", "en\tde\tid\ttopic\nOne\t\tSatu saja\tx\nTwo\tZwei\tDua\ty\n")
    assert rows(file) == [
        ("a:1", "en", "One"),
        ("a:1", "id", "Satu saja"),
        ("a:2", "en", "Two"),
        ("a:2", "de", "Zwei"),
        ("a:2", "id", "Dua"),
    ]
    assert "Add parallel=True" in refusal(file)


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"id": "r7", "de": "Eins", "en": "One"}, {}),
        ({"No": "r7", "DE": "Eins", "EN": "One"}, {}),
        ({"text_id": "r7", "de": "Eins", "en": "One"}, {}),
        ({"sentence_no": "r7", "de": "Eins", "en": "One", "context": "menu"}, {}),
        ({"id": "r7", "translation": {"de": "Eins", "en": "One"}}, {}),
        ({"id": "r7", "text_de": "Eins", "text_en": "One"}, {}),
        ({"k": "r7", "A": "Eins", "B": "One"}, {"de": "A", "en": "B", "parallel_id": "k"}),
    ],
)
def test_names_of_language_columns(record, columns):
    assert rows([record], columns=columns) == [("r7", "de", "Eins"), ("r7", "en", "One")]


def test_pairs_in_columns():
    record = {"premise_de": "A", "hypothesis_de": "B", "premise_en": "C", "hypothesis_en": "D"}
    pairs = [(s.language, s.text, s.text_pair) for s in read([record], parallel=True)]
    assert pairs == [("de", "A", "B"), ("en", "C", "D")]


def test_batches_of_records_never_share_row_numbers():
    first, second = (rows([{"de": word, "en": word}])[0][0] for word in ("Hand", "Finger"))
    assert first != second


def test_a_row_per_language_is_gathered_by_id(db, tmp_path):
    content = "language\tsentence1\tpairID\nde\tZwei\t2\nde\tEins\t1\nen\tOne\t1\nen\tTwo\t2\n"
    file = write(tmp_path / "a.tsv", content)
    assert rows(file) == [
        ("2", "de", "Zwei"),
        ("2", "en", "Two"),
        ("1", "de", "Eins"),
        ("1", "en", "One"),
    ]
    with pytest.raises(InputError, match=r"parallel_id 2 is twice in a\.tsv"):
        db.ingest(write(file, content + "en\tToo\t2\n"), corpus="c", parallel=True)
    assert "'parallel_id': 'NAME'" in refusal(
        write(file, content.replace("pairID", "k")), parallel=True
    )


def test_translations_given_without_the_flag(tmp_path):
    write(tmp_path / "a.en.txt", "One\n")
    write(tmp_path / "a.de.txt", "Eins\n")
    assert [(s.language, s.parallel_id) for s in read(tmp_path)] == [("de", None), ("en", None)]


def test_sets_in_different_languages_never_meet(tmp_path, caplog):
    files = [write(tmp_path / f"{n}.txt", n) for n in ("dev.de", "dev.en", "test.es", "test.fr")]
    assert [row_id for row_id, _, _ in rows(files)] == ["dev:1", "dev:1", "test:1", "test:1"]
    assert not caplog.messages
    assert [row_id for row_id, _, _ in rows(files[1:3])] == ["1", "1"]
    assert "not named alike" in caplog.text


def test_a_blank_row_that_may_shift_the_others_is_mentioned(tmp_path, caplog):
    write(tmp_path / "en.txt", "One\n\nTwo\n")
    write(tmp_path / "de.txt", "Eins\n\nZwei\n\n")
    rows(tmp_path)
    assert not caplog.messages
    write(tmp_path / "de.txt", "Eins\nZwei\n\n")
    rows(tmp_path)
    assert "en.txt (first at row 2)" in caplog.text


def test_two_tables_with_the_same_ids(db, tmp_path):
    for split in ("dev", "test"):
        write(tmp_path / f"{split}.tsv", f"id\ten\tde\n1\t{split}\t{split}\n")
    with pytest.raises(InputError, match=r"parallel_id 1 is in both .*'parallel_id': ''"):
        db.ingest(tmp_path, corpus="c", parallel=True)
    numbered = rows(tmp_path, columns={"parallel_id": ""})
    assert [row_id.partition("/")[2] for row_id, _, _ in numbered] == ["dev:1"] * 2 + ["test:1"] * 2


def test_ids_in_another_order_still_meet(tmp_path):
    write(tmp_path / "a.en.csv", "id,text\n1,One\n2,Two\n")
    write(tmp_path / "a.de.csv", "id,text\n2,Zwei\n1,Eins\n")
    assert ("1", "de", "Eins") in rows(tmp_path)


def test_a_language_column_that_is_not_read_is_mentioned(caplog):
    record = {"id": 1, "en": "Cat", "pt-BR": "Gato", "pt-PT": "Gato", "yue": "貓"}
    assert [language for _, language, _ in rows([record])] == ["en", "pt"]
    assert all(f"{name!r} is kept in `meta`" in caplog.text for name in ("pt-PT", "yue"))
    assert "貓" in [text for _, _, text in rows([record], columns={"yue": "yue"})]
