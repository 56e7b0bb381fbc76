import io
import json
import sys
from itertools import count

import pandas as pd
import pytest

import sensebase
from sensebase import InputError, QueryError
from sensebase.analysis.wsd import best
from sensebase.ingest.readers.words import split_words
from sensebase.tagging import tagger, usage
from sensebase.tagging.multiwords import Multiwords
from sensebase.tagging.texts import TextWord
from sensebase.tagging.typography import capitals
from tests.tagging.toy_english import key

TEXT = "it took place on the bank of a river"
USUAL_COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC"
CONLLU = """\
# sent_id = a
# text = the leaves took place
1\tthe\tthe\tDET\tDT\tDefinite=Def\t2\tdet\t_\tSense=old
2\tleaves\tleave\tNOUN\tNNS\t_\t3\tnsubj\t_\tNote=x
2.1\tgap\t_\t_\t_\t_\t_\t_\t2:dep\t_
3\ttook\ttake\tVERB\tVBD\t_\t0\troot\t_\t_
4\tplace\tplace\tNOUN\tNN\t_\t3\tobj\t_\t_

"""


def read_as(result):
    return [(row["form"], row["lemma"], row["pos"]) for row in result]


def words(text, language="en"):
    return [TextWord(t.form, t.char_start, t.char_end) for t in split_words(text, language)]


def test_content_words_and_multiwords_are_tagged_and_nothing_else(ready):
    result = ready.tag([TEXT, "It was a bright child", "of course she can take the leaves"])
    assert result.table.column_names == [
        *("sentence", "char_start", "char_end", "form", "lemma", "pos"),
        *("sense", "confidence", "gloss", "synset", "supersense"),
    ]
    assert read_as(result) == [
        ("took place", "take_place", "VERB"),
        ("bank", "bank", "NOUN"),
        ("river", "river", "NOUN"),
        ("bright", "bright", "ADJ"),
        ("child", "child", "NOUN"),
        ("of course", "of_course", "ADV"),
        ("take", "take", "VERB"),
        ("leaves", "leaf", "NOUN"),
    ]
    assert (result[1]["sense"], result[1]["gloss"]) == (key("bank", "n"), "the land by a river")
    # An only sense is still in doubt, since the word might have been read otherwise.
    assert all(0 < confidence < 1 for confidence in result["confidence"])
    assert "Banks" not in ready.tag("we raised Banks by the river")["form"]


def test_a_string_keeps_its_number_and_its_offsets(ready):
    texts = ["", "  😀 the\nriver ", " ", "The bank raised rates again.\n\n" * 20, "..."]
    result = ready.tag(iter(texts))
    assert set(result["sentence"]) == {1, 3}
    assert all(texts[r["sentence"]][r["char_start"] : r["char_end"]] == r["form"] for r in result)
    assert len({r["char_start"] for r in result if r["form"] == "rates"}) == 20
    assert len(ready.tag([])) == len(ready.tag("")) == 0


def test_tags_do_not_depend_on_batches_and_come_before_the_text_ends(ready, monkeypatch):
    page = "The bank raised rates again. It took place on the bank of a river. " * 8
    whole = ready.tag([page, TEXT])
    assert whole["confidence"][-3:] == pytest.approx(ready.tag(TEXT)["confidence"], abs=1e-4)
    monkeypatch.setattr(tagger, "_FIRST_BATCH", 5)
    monkeypatch.setattr(tagger, "_LARGEST_BATCH", 12)
    assert ready.tag([page, TEXT])["confidence"] == pytest.approx(whole["confidence"], abs=1e-4)

    class Enough(io.StringIO):
        def write(self, text):
            raise StopAsyncIteration(text)

    with pytest.raises(StopAsyncIteration, match="took place"):
        ready.tag((TEXT for _ in count()), out=Enough())


@pytest.mark.parametrize("method", ["best", "centroid"])
def test_lookup_and_wsd_read_a_word_as_tag_does(db, tiny_model, method):
    text = "It was the leaves of a child"
    db.ingest([{"text": text}], corpus="raw", language="en", model=tiny_model, layers="1-3")
    assert db.sql("SELECT lemma FROM tokens WHERE corpus = 'raw'").fetchall()[3] == ("leave",)
    answers = db.predictions(test="raw", method=method)
    leaf, child = key("leaf", "n"), key("child", "n")
    assert answers["predicted"] == [None, None, None, leaf, None, None, child]
    assert db.tag(text)["sense"] == [leaf, child]
    looked_up = db.lookup(text.replace("leaves", "[leaves]"), method=method)
    assert looked_up[0]["sense"] == leaf
    if method == "best":
        expected = pytest.approx(db.tag(text)[0]["confidence"], abs=0.01)
        assert looked_up[0]["confidence"] == expected
        assert answers[3]["confidence"] == expected


def test_lookup_and_wsd_find_the_multiwords_that_tag_does(db, tiny_model):
    db.ingest([{"text": TEXT}], corpus="raw", language="en", model=tiny_model, layers="1-3")
    happen, tagged = key("take_place", "v"), db.tag(TEXT)[0]
    assert (tagged["form"], tagged["sense"]) == ("took place", happen)
    answers = db.predictions(test="raw", method="best")
    assert answers["predicted"][:3] == [None, happen, None]
    assert answers[1]["confidence"] == pytest.approx(tagged["confidence"], abs=0.01)
    for word in ("took", "place"):
        result = db.lookup(TEXT.replace(word, f"[{word}]"), method="best")
        assert result["sense"] == [happen]
        assert result["confidence"] == [pytest.approx(tagged["confidence"], abs=1e-4)]
        assert f"{word!r} is part of 'took place'" in " ".join(result.notes)
    alone = db.lookup(TEXT.replace("place", "[place]"), method="best", lemma="place")
    assert set(alone["lemma"]) == {"place"}


def test_tag_and_lookup_in_turn_read_the_store_once(db, monkeypatch):
    def ask():
        return db.tag(TEXT).to_pylist(), db.lookup("by the [bank] again").to_pylist()

    first = ask()
    # Every tagger and scorer starts by reading the training uses into one of these.
    monkeypatch.delattr(best, "Background")
    assert ask() == first


def test_only_the_inventory_s_own_senses_are_answers(db):
    mine = pd.DataFrame(
        {"sense": ["edge"], "lemma": ["bank"], "pos": ["NOUN"], "gloss": ["a side"]}
    )
    db.add_inventory(mine, name="mine")
    assert db.tag(TEXT, train="semcor", inventory="mine")["sense"] == ["edge"]


def test_a_word_with_one_reading_can_still_be_a_function_word(db, tiny_model):
    ampere = {"text": "two [A]", "lemma": "a", "pos": "NOUN", "sense": key("a", "n")}
    db.ingest([ampere], corpus="semcor", language="en", model=tiny_model, layers="1-3")
    assert "or a function word" in " ".join(db.lookup("the bank of [a] river").notes)
    assert "or a function word" not in " ".join(db.lookup("the bank of a [river]").notes)


def test_a_function_word_is_no_certain_noun(ready):
    result = ready.lookup("[It] was a bright child", method="best")
    assert result[0]["confidence"] < 0.1
    assert "reads as a name or a function word" in result.notes[-1]
    assert ready.lookup("[It] was a child", method="best", pos="NOUN")["confidence"] == [1]


def test_lookup_takes_a_list(ready):
    texts = ["the [bank] raised rates", "a [zebra]", "a [river]"]
    result = ready.lookup(texts, method="centroid")
    assert result["sentence"] == [0, 0, 2]
    assert result["score"][:2] == ready.lookup(texts[0], method="centroid")["score"]
    assert "Sentence 1: 'zebra' has no stored sense" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("text", "lemma", "span"),
    [
        ("two attorneys general", "attorney_general", (1, 2)),
        ("a so-called fact", "so-called", (1, 3)),
        ("a so called fact", "so-called", (1, 2)),
        ("a small-town man", "small_town", (1, 3)),
        ("a small - town man", "small_town", None),
        ("a small, town man", "small_town", None),
        ("the cat's eye", "cat's_eye", (1, 3)),
        ("the cat 's eye", "cat's_eye", (1, 4)),
        ("a part", "apart", None),
        ("我们的银行账户", "银行账户", (2, 3)),
    ],
)
def test_multiwords_are_found_however_they_are_joined(text, lemma, span):
    own = words(text)
    lemmas = {word.form: [word.form.removesuffix("s")] for word in own}
    found = Multiwords([lemma], {}).find(own, lemmas)
    assert [(at[0], at[-1]) for at in found if lemma in found[at]] == ([span] if span else [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Banks met Mr. Bush. Then he said: "Rates rose."', ["Mr", "Bush"]),
        ("Central Banks Raise Their Rates", []),
    ],
)
def test_only_a_capital_that_needs_explaining_suggests_a_name(text, expected):
    own = words(text)
    found = [own[place].form for place in sorted(capitals(own, "en"))]
    assert [form for form in found if form != "Then"] == expected


@pytest.mark.parametrize("written", [str.upper, str.title])
def test_a_headline_is_read_in_sentence_case(ready, embedded, written):
    usual = "We raised Banks again by the bright river"
    result = ready.tag(written(usual))
    assert embedded == [usual]
    assert result["sense"] == ready.tag(usual)["sense"]
    assert result["form"] == written("raised again bright river").split()


def test_a_headline_keeps_its_offsets_and_its_names(ready, embedded):
    assert ready.tag("“İ BANK” OF THE RIVER IN PARIS, NHS")["char_start"][-1] == 16
    assert embedded == ["“İ bank” of the river in Paris, NHS"]


def test_the_words_of_an_address_are_left_alone(ready):
    text = "the river https://a.org/bank-rates?child=1 of child@bank.org @child www.a.org/rates"
    assert ready.tag(text)["form"] == ["river"]


def test_conllu_keeps_its_columns_and_its_own_lemmas(ready, tmp_path):
    (tmp_path / "in.conllu").write_text(CONLLU, encoding="utf-8")
    ready.tag(tmp_path / "in.conllu", out=tmp_path / "out.conllu")
    written = (tmp_path / "out.conllu").read_text("utf-8")
    rows = [line.split("\t") for line in written.split("\n")]
    assert [row[:9] for row in rows] == [line.split("\t")[:9] for line in CONLLU.split("\n")]
    misc = {row[1]: row[9] for row in rows if len(row) == 10}
    assert (misc["the"], misc["gap"], misc["place"]) == ("_", "_", "_")
    assert (
        misc["leaves"] == f"Note=x|Sense={key('leave', 'n')}|SenseConfidence=1.000|SenseLemma=leave"
    )
    assert misc["took"].endswith("|SenseLemma=take_place|SenseWords=3-4")
    ready.tag(tmp_path / "out.conllu", out=tmp_path / "again.conllu")
    assert (tmp_path / "again.conllu").read_text("utf-8") == written


def test_inputs_with_different_columns_share_one_layout(ready, tmp_path):
    plus = "# global.columns = ID FORM MISC NER\n1\triver\t_\tB-LOC\n\n"
    (tmp_path / "a.conllup").write_text(plus, encoding="utf-8")
    (tmp_path / "b.conllu").write_text(CONLLU, encoding="utf-8")
    ready.tag([tmp_path / "a.conllup", tmp_path / "b.conllu"], out=tmp_path / "out.conllup")
    header, *lines = (tmp_path / "out.conllup").read_text("utf-8").splitlines()
    assert header == f"# global.columns = {USUAL_COLUMNS} NER"
    rows = {row[1]: row for line in lines if len(row := line.split("\t")) > 1}
    assert rows["river"][9].startswith(f"Sense={key('river', 'n')}|")
    assert rows["river"][10] == "B-LOC"
    assert rows["leaves"][2:9] == ["leave", "NOUN", "NNS", "_", "3", "nsubj", "_"]
    assert rows["leaves"][9].startswith(f"Note=x|Sense={key('leave', 'n')}|")


@pytest.mark.parametrize(("name", "more"), [("out.conllup", ""), ("out.cupt", " PARSEME:MWE")])
def test_conllu_plus_declares_its_columns(ready, tmp_path, name, more):
    ready.tag(TEXT, out=tmp_path / name)
    lines = (tmp_path / name).read_text("utf-8").splitlines()
    assert lines[0] == f"# global.columns = {USUAL_COLUMNS}{more}"
    assert len(lines[3].split("\t")) == 10 + bool(more)


def test_a_stored_treebank_keeps_its_syntax(db, tmp_path):
    (tmp_path / "in.conllu").write_text(CONLLU, encoding="utf-8")
    db.ingest(tmp_path / "in.conllu", corpus="treebank", language="en")
    db.tag(corpus="treebank", out=tmp_path / "out.conllu")
    lines = (tmp_path / "out.conllu").read_text("utf-8").splitlines()
    given = [line for line in CONLLU.splitlines() if not line.startswith("2.1")]
    assert [line.split("\t")[:9] for line in lines] == [line.split("\t")[:9] for line in given]
    assert lines[3].split("\t")[9].startswith(f"Note=x|Sense={key('leave', 'n')}|")


@pytest.mark.parametrize(
    ("given", "added", "cells"),
    [
        # An eleventh column that has no name.
        ("1\triver\triver\tNOUN\t_\t_\t0\troot\t_\t_\tB-LOC", " 11", ["_", "B-LOC"]),
        # UPOS under its older name, and a comment that has a tab.
        ("# global.columns = FORM UPOSTAG NER\n# note = a\tb\nriver\tNOUN\tO", " NER", ["_", "O"]),
    ],
)
def test_columns_are_written_as_they_were_read(ready, tmp_path, given, added, cells):
    (tmp_path / "in.conllup").write_text(f"{given}\n\n", encoding="utf-8")
    ready.tag(tmp_path / "in.conllup", out=tmp_path / "out.cupt")
    header, *lines = (tmp_path / "out.cupt").read_text("utf-8").splitlines()
    assert header == f"# global.columns = {USUAL_COLUMNS} PARSEME:MWE{added}"
    (row,) = [line.split("\t") for line in lines if line and not line.startswith("#")]
    assert (row[0], row[1], row[3], row[10:]) == ("1", "river", "NOUN", cells)
    assert row[9].startswith(f"Sense={key('river', 'n')}|")


def test_a_stored_treebank_keeps_bare_features_and_the_pos_x(db, tmp_path):
    given = CONLLU.replace("Note=x", "Flag").replace("DET", "X")
    (tmp_path / "in.conllu").write_text(given, encoding="utf-8")
    db.ingest(tmp_path / "in.conllu", corpus="treebank", language="en")
    db.tag(corpus="treebank", out=tmp_path / "out.conllu")
    written = (tmp_path / "out.conllu").read_text("utf-8")
    assert "\tFlag|Sense=" in written
    assert "\tthe\tX\tDT\t" in written


def test_csv_rows_are_written_before_the_text_ends(ready):
    out, written = io.StringIO(), []

    def texts():
        yield from [TEXT] * 700
        written.append(out.getvalue().count("\n"))

    ready.tag(texts(), out=out, format="csv")
    assert written[0] > 100


def test_plain_text_becomes_conllu_that_reads_back(db, tmp_path):
    db.tag(["The river,\nagain.", "", TEXT], out=tmp_path / "out.conllu")
    db.ingest(tmp_path / "out.conllu", corpus="back")
    query = (
        "SELECT text, form FROM occurrences JOIN syntax USING (token_id) WHERE misc['Sense'] = ?"
    )
    found = db.sql(f"{query} ORDER BY token_id", [key("river", "n")]).fetchall()
    assert found == [("The river, again.", "river"), (TEXT, "river")]


@pytest.mark.slow
def test_every_way_in_gives_the_same_rows(db, cli, tmp_path, monkeypatch):
    expected = db.tag(TEXT).to_pylist()
    (tmp_path / "a.txt").write_text(TEXT, encoding="utf-8")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    version = db._store.log.read().version
    for given in ([TEXT], [tmp_path / "a.txt"], []):
        lines = cli("tag", *given, "--format", "jsonl").out.splitlines()
        assert list(map(json.loads, lines)) == expected
    assert db.sql(db.tag(TEXT).queries[-1]).to_arrow_table().to_pylist() == expected
    assert db.tag(pd.DataFrame({"text": [TEXT]})).to_pylist() == expected
    assert db.tag(pd.Series([TEXT]), with_text=True)["text"] == [TEXT] * 3
    assert db._store.log.read().version == version
    # A query reads no file.
    assert "river" not in str(db.sql("FROM tag(?)", [str(tmp_path / "a.txt")]).fetchall())


def test_the_terminal_shows_each_sentence_over_its_tags(cli, tmp_path):
    sentence, first, *_ = cli("tag", TEXT + "\x1b[2J").out.splitlines()
    assert sentence == TEXT + "\\x1b[2J"
    assert first.split()[:3] == ["took", "place", key("take_place", "v")]
    missing = cli("tag", tmp_path / "nws.txt")
    assert (missing.code, missing.out) == (1, "")
    assert "nws.txt" in missing.err


def test_stored_text_is_labelled_from_its_stored_vectors(db, tiny_model, embedded):
    db.ingest([{"text": TEXT}], corpus="raw", language="en")
    fresh = db.tag(corpus="raw")
    db.embed(tiny_model, corpus="raw", layers="1-3")
    embedded.clear()
    result = db.tag(corpus="raw", save="tags")
    assert embedded == []
    assert result["confidence"] == pytest.approx(fresh["confidence"], abs=0.01)
    query = "SELECT form, label FROM labels JOIN tokens USING (token_id) ORDER BY token_id"
    assert db.sql(query).fetchall() == [
        *zip(["took", "bank", "river"], result["sense"], strict=True)
    ]
    assert len(db.sql("FROM tag_corpus('raw')")) == 3
    db.tag(corpus="raw", save="tags", min_confidence=1)
    assert db.sql(query).fetchall() == []


def test_without_a_corpus_words_are_chosen_by_rule(db, tiny_model):
    db.drop(corpus="semcor")
    db.ingest([{"text": "a bank"}], corpus="any", model=tiny_model)
    result = db.tag("It can be the so-called river of Banks, re-elected")
    assert result["lemma"] == ["so-called", "river", "reelect"]
    assert max(result["confidence"]) < 0.99


@pytest.mark.parametrize("apostrophe", ["'", "’"])
def test_a_contracted_auxiliary_is_left_alone(tmp_path, tiny_model, apostrophe):
    db = sensebase.open(tmp_path / "store", create=True)
    db.ingest([{"text": "a bank"}], corpus="any", model=tiny_model, language="en")
    words = [("can", "NOUN", "a tin"), ("do", "NOUN", "a party"), ("sit", "VERB", "to rest")]
    table = pd.DataFrame(words, columns=["lemma", "pos", "gloss"]).assign(sense=list("abc"))
    db.add_inventory(table, name="mine")
    text = "we can't sit, and she didn't sit".replace("'", apostrophe)
    assert db.tag(text)["form"] == ["sit", "sit"]


def test_the_pos_is_weighed_where_only_targets_have_vectors(
    tmp_path, copies, tiny_model, monkeypatch
):
    monkeypatch.setattr(usage, "_LEAST_EXAMPLES", 10)
    db = sensebase.open(tmp_path / "store", create=True)
    db.add_inventory(copies["wordnet"])
    db.ingest(copies["semcor"], corpus="semcor", model=tiny_model, tokens="targets")
    result = db.lookup("the [leaves] took place again", method="best")
    assert result[0]["sense"] == key("leaf", "n")
    assert sum(row["confidence"] for row in result if row["pos"] == "VERB") < 0.1
    assert read_as(db.tag("it took place")) == [("took place", "take_place", "VERB")]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({}, "either text to tag"),
        ({"texts": TEXT, "corpus": "semcor"}, "either text to tag"),
        ({"texts": TEXT, "save": "mine"}, "is for stored text"),
        ({"texts": [TEXT, None]}, "Text 1 is None"),
        ({"texts": "a \ud800"}, "not valid Unicode"),
        ({"texts": TEXT, "min_confidence": 70}, "from 0 to 1"),
        ({"texts": TEXT, "out": "tags.docx"}, "Cannot tell a format"),
        ({"texts": TEXT, "format": "conllu"}, "needs out="),
        ({"texts": TEXT, "language": "fr"}, "in fr, and wordnet is in en"),
        ({"corpus": "semcor"}, "learning from its own senses"),
    ],
)
def test_a_mistake_is_named(ready, options, told):
    with pytest.raises((InputError, QueryError), match=told):
        ready.tag(**options)


def test_an_empty_store_points_to_prepare(tmp_path):
    with pytest.raises(QueryError, match=r"db.prepare\(language='english'\)"):
        sensebase.open(tmp_path / "empty", create=True).tag(TEXT)


@pytest.mark.parametrize("from_file", [False, True])
def test_marks_in_the_text_change_no_tag_and_offsets_count_them(ready, tmp_path, from_file):
    marked = "_leaves_ &amp; a child on the bank of a ri-\nver"
    (file := tmp_path / "a.txt").write_text(marked, "utf-8")
    result = ready.tag(file if from_file else marked, with_text=True)
    clean = ready.tag("leaves & a child on the bank of a river")
    assert list(result["sense"]) == list(clean["sense"])
    places = [marked[row["char_start"] : row["char_end"]] for row in result]
    assert places == list(result["form"]) == ["leaves", "child", "bank", "ri-\nver"]
    assert set(result["text"]) == {marked}


def test_only_the_book_in_a_gutenberg_text_is_tagged(ready):
    book = "a child\n*** START OF THE PROJECT GUTENBERG EBOOK A ***\nthe leaveſ\n"
    [row] = ready.tag(f"{book}*** END OF THE PROJECT GUTENBERG EBOOK A ***\na river")
    assert (row["form"], row["char_start"]) == ("leaveſ", book.index("leave"))


def test_a_long_s_changes_no_answer(ready):
    old, new = (ready.tag(f"{word} took the leaves to the bank") for word in ("ſhe", "she"))
    assert list(old["confidence"]) == list(new["confidence"])


def test_parquet_is_chosen_only_by_the_files_ending(db, tmp_path):
    with pytest.raises(InputError, match="Choose from"):
        db.tag(TEXT, out=tmp_path / "tags.csv", format="parquet")
