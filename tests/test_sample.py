import re
from collections import Counter
from importlib.resources import files

import pytest

# The digit after the % of a sense key; 5 is an adjective satellite.
KEY_POS = {"1": "NOUN", "2": "VERB", "3": "ADJ", "4": "ADV", "5": "ADJ"}
IRREGULAR = {"feet": "foot", "mice": "mouse", "drew": "draw", "drawn": "draw", "firing": "fire"}


def read_table(name, columns):
    header, *lines = (files("sensebase") / "sample" / name).read_text("utf-8").splitlines()
    assert header.split("\t") == columns
    return [dict(zip(columns, line.split("\t"), strict=True)) for line in lines]


@pytest.fixture(scope="module")
def sentences():
    return read_table("sentences.tsv", ["text", "lemma", "pos", "sense", "genre"])


@pytest.fixture(scope="module")
def glosses():
    return read_table("glosses.tsv", ["lemma", "pos", "sense", "gloss"])


def test_each_sentence_marks_one_form_of_its_lemma(sentences):
    for row in sentences:
        marked = re.fullmatch(r'[^]["]*\[(\w+)\][^]["]*', row["text"])
        assert marked, row
        form = marked[1].lower()
        assert re.fullmatch(rf"{row['lemma']}(e?[sd]|ing|er|est)?", IRREGULAR.get(form, form)), row
    assert {row["genre"] for row in sentences} == {"news", "fiction", "conversation"}


def test_sentences_are_distinct_and_leave_out_the_demos_queries(sentences):
    texts = {re.sub(r"[][]", "", row["text"]) for row in sentences}
    assert len(texts) == len(sentences)
    assert not texts & {"She sat on the bank of the river.", "The bank raised its rates."}


def test_a_dozen_words_have_enough_examples_of_several_senses(sentences):
    lemmas = {row["lemma"] for row in sentences}
    assert len(lemmas) == 12
    for lemma in lemmas:
        counts = Counter(row["sense"] for row in sentences if row["lemma"] == lemma)
        assert 2 <= len(counts) <= 4, lemma
        assert 24 <= counts.total() <= 32, lemma
        assert 6 <= min(counts.values()) < max(counts.values()), lemma
    assert {"bank%1:17:01::", "bank%1:14:00::"} <= {row["sense"] for row in sentences}


def test_each_sense_has_one_gloss_and_a_key_that_fits_its_word(sentences, glosses):
    used = {(row["lemma"], row["pos"], row["sense"]) for row in sentences}
    assert sorted((row["lemma"], row["pos"], row["sense"]) for row in glosses) == sorted(used)
    assert all(row["gloss"] for row in glosses)
    for lemma, pos, sense in used:
        key_lemma, lexical_sense = sense.split("%")
        assert (key_lemma, KEY_POS[lexical_sense[0]]) == (lemma, pos)


def test_keys_are_wordnets_and_in_its_order(glosses, public_corpus):
    index = (public_corpus("wordnet-3.0") / "dict" / "index.sense").read_text("utf-8")
    sense_numbers = {key: int(number) for key, _, number, _ in map(str.split, index.splitlines())}
    assert {row["sense"] for row in glosses} <= sense_numbers.keys()
    for lemma in {row["lemma"] for row in glosses}:
        numbers = [sense_numbers[row["sense"]] for row in glosses if row["lemma"] == lemma]
        assert numbers == sorted(numbers), lemma
