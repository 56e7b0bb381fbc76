"""The counts are those that each corpus is published with."""

import gc
from collections import Counter

import pytest

from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from tests.ingest.readers.reading import assert_well_formed, read, read_inventory, targets


@pytest.fixture(autouse=True)
def _no_cycle_collection():
    """These tests hold a million small objects, which the collector would walk again and again."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_guessed_lemmas")
def test_semcor_in_both_forms(shared):
    counts, senses, brown2 = Counter(), set(), []
    with open_sources(shared / "data" / "semcor3.0.tar.xz", ReadOptions()) as sources:
        for sentence in (sentence for source in sources for sentence in source.read()):
            tagged = targets([sentence])
            counts.update(sentences=1, tokens=len(sentence.tokens), targets=len(tagged))
            senses.update(key for token in tagged for key in token.senses)
            if sentence.dataset == "brown2":
                brown2.append(sentence)
    assert counts == {"sentences": 37_176, "tokens": 778_587, "targets": 226_036}
    assert (len(sources), len(senses)) == (352, 33_362)
    assert sum(len(sentence.tokens) for sentence in brown2) == 184_930
    assert read(shared / "data" / "semcor-nltk.tar.xz") == brown2


def test_raganato(public_corpus):
    folder = public_corpus("raganato")
    sentences = read(folder)
    instances = targets(sentences)
    assert len({token.instance_id for token in instances}) == len(instances) == 7_253
    assert sum(len(token.senses) > 1 for token in instances) == 340
    assert sum(" " in token.form for token in instances) == 321
    part = read(folder / "Evaluation_Datasets" / "semeval2007")
    assert part == [sentence for sentence in sentences if sentence.dataset == "semeval2007"]


@pytest.mark.usefixtures("no_guessed_lemmas")
@pytest.mark.parametrize(
    ("name", "files", "language", "rows"),
    [("ntrex", 30, "zho-CN", 1_997), ("xnli_extension", 23, "ur", 15_001)],
)
def test_parallel_text(shared, name, files, language, rows):
    with open_sources(shared / "data" / f"{name}.tar.xz", ReadOptions(parallel=True)) as sources:
        assert len(sources) == files
        [source] = [source for source in sources if f".{language}." in source.name]
        assert len({sentence.parallel_id for sentence in source.read()}) == rows


def test_treebanks(shared):
    sentences = read(shared / "data" / "ud.tar.xz")
    assert Counter(s.language for s in sentences) == {"en": 3_077, "fr": 1_000, "zh": 1_000}
    aligned = Counter(s.parallel_id for s in sentences if s.parallel_id)
    assert Counter(aligned.values()) == {3: 1_000}


def test_dwug(shared):
    sentences = read(shared / "data" / "dwug.tar.xz")
    assert Counter(sentence.meta["grouping"] for sentence in sentences) == {"1": 100, "2": 100}
    assert Counter((t.lemma, t.pos) for t in targets(sentences)) == {("plane", "NOUN"): 200}
    assert {token.form.lower() for token in targets(sentences)} == {"plane", "planes", "planing"}
    for sentence in sentences:
        assert_well_formed(sentence)


@pytest.mark.usefixtures("no_guessed_lemmas")
def test_elexis(public_corpus):
    folder = public_corpus("elexis-wsd")
    for language in ("bg", "en", "es", "it", "nl"):
        sentences = read(folder / f"elexis-wsd-{language}_corpus.conllu")
        assert Counter(sentence.language for sentence in sentences) == {language: 2_024}
        inventory = read_inventory(folder / f"elexis-wsd-{language}_sense-inventory.tsv")
        gold = {token.senses[0] for token in targets(sentences)}
        assert len(gold & {sense.sense for sense in inventory.senses}) > len(gold) / 2


@pytest.mark.usefixtures("no_guessed_lemmas")
def test_books_have_no_word_of_their_licence(public_corpus):
    sentences = read(public_corpus("books") / "texts", language="en")
    assert len({sentence.document for sentence in sentences}) == 6
    assert not [s.text for s in sentences if "Gutenberg" in s.text or "_" in s.text]


def test_wordnet(public_corpus):
    senses = {sense.sense: sense for sense in read_inventory(public_corpus("wordnet-3.0")).senses}
    assert len(senses) == 206_941
    assert len({sense.synset for sense in senses.values()}) == 117_659
    assert len({sense.category for sense in senses.values()}) == 45
    assert (senses["bank%1:17:01::"].rank, senses["bank%1:14:00::"].rank) == (1, 2)
    assert all(sense.gloss for sense in senses.values())
