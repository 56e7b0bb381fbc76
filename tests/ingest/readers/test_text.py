import textwrap
import unicodedata

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker

from sensebase.ingest.readers.words import split_words
from sensebase.schema.lemmas import english_lemma, guess_lemma
from tests.ingest.readers.reading import (
    assert_well_formed,
    forms,
    read,
    refusal,
    targets,
    texts,
    write,
)

PROSE = [
    "Dr. Hall paid 3.50 for the ferry and crossed to the other bank of the river before noon.",
    "Nobody was waiting there, although the letter had promised a cart and a driver.",
    "Was it the wrong day?",
]


@pytest.mark.parametrize(
    "layout",
    [" ".join(PROSE), "\n".join(PROSE), textwrap.fill(" ".join(PROSE), 40)],
    ids=["paragraph", "lines", "wrapped"],
)
def test_sentences_in_any_layout(tmp_path, layout):
    assert texts(read(write(tmp_path / "a.txt", f"A title\n\n{layout}\n"))) == ["A title", *PROSE]


@pytest.mark.parametrize(
    "lines",
    [
        ["Bank fails", "River floods town", "Prices rise again."],
        ["the bank failed", "the river rose", "prices went up"],
        ["Example:\tthis is prose", "Text, word and more."][::-1],
    ],
)
def test_lines_that_stand_alone_are_not_joined(tmp_path, lines):
    assert texts(read(write(tmp_path / "a.txt", "\n".join(lines)))) == lines


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("zh", "我喜欢银行。他来了。", ["我", "喜欢", "银行", "。"]),
        ("th", "ฉันชอบแมว", ["ฉัน", "ชอบ", "แมว"]),
        ("hi", "यह बैंक है। वह नदी है।", ["यह", "बैंक", "है", "।"]),
        ("fr", "L’eau d'aujourd'hui.", ["L’", "eau", "d'", "aujourd'hui", "."]),
        ("en", "👩‍💻 The bank's 𝒳 isn't", ["👩‍💻", "The", "bank", "'s", "𝒳", "isn't"]),
    ],
)
def test_words_in_any_script(tmp_path, language, text, words):
    sentence = read(write(tmp_path / "a.txt", text), language=language)[0]
    assert forms(sentence) == words
    assert_well_formed(sentence)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from(" .'\nAs")))
def test_no_letter_is_lost_or_misplaced(tmp_path_factory, text):
    # Marks such as <p> and &amp; are taken out on purpose.
    assume(not any(mark in text for mark in ("<", "&", "@", "##", "[Illustration", "q!")))
    file = write(tmp_path_factory.getbasetemp() / "random.txt", f"Go {text}")
    sentences = read(file, reader="text")
    for sentence in sentences:
        assert_well_formed(sentence)
    assert "".join(filter(str.isalnum, "".join(texts(sentences)))) == "".join(
        filter(str.isalnum, f"Go {text}")
    )


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(st.sampled_from('aZéж1我行   -—,;:.!?"“”()\u0301')))
def test_the_short_cuts_split_as_icu_does(text):
    expected = [piece.strip() for piece in WordBreaker(text, "en") if piece.strip()]
    assert [token.form for token in split_words(text, "de")] == expected


def test_lemma_marks_every_use(tmp_path):
    file = write(tmp_path / "a.txt", "Banks line the bank's embankment. It took place there.")
    assert [(t.form, t.lemma) for t in targets(read(file, lemma="bank"))] == [
        ("Banks", "bank"),
        ("bank", "bank"),
    ]
    sentences = read(file, lemma="take place")
    assert forms(sentences[1]) == ["It", "took place", "there", "."]
    assert [token.lemma for token in targets(sentences)] == ["take_place"]


def test_with_no_language_only_english_is_lemmatised(tmp_path, caplog):
    [english] = read(write(tmp_path / "a.txt", "The banks were closed"))
    assert [token.lemma for token in english.tokens] == ["the", "bank", "be", "close"]
    assert (english.language, caplog.messages) == (None, [])
    [german] = read(write(tmp_path / "b.txt", "Was machen die Banken"))
    assert [token.lemma for token in german.tokens] == ["was", "machen", "die", "banken"]
    assert "language=" in caplog.text
    [named] = read(write(tmp_path / "news.de.txt", "Was machen die Banken"))
    assert (named.language, named.tokens[-1].lemma) == ("de", "Bank")


@pytest.mark.parametrize(
    ("form", "language", "lemma"),
    [
        ("Banks", "en", "bank"),
        ("banks", None, "bank"),
        ("playing", "eng", "play"),
        ("States", "en", "state"),
        ("skies", "en", "sky"),
        ("felt", "en", "feel"),
        ("took  place", "en", "take_place"),
        ("Häuser", "de", "Haus"),
        (unicodedata.normalize("NFD", "Häuser"), "de", "Haus"),
        (unicodedata.normalize("NFD", "Cafés"), "uz", "cafés"),
        ("Zzyzxes", None, "zzyzxes"),
    ],
)
def test_guess_lemma(form, language, lemma):
    assert guess_lemma(form, language) == lemma


@pytest.mark.parametrize(
    ("pos", "lemmas"),
    [
        ("VERB", {"thought": "think", "Sitting": "sit", "living": "live", "filling": "fill"}),
        ("VERB", {"bring": "bring", "casting": "cast", "left out": "leave_out", "saw": "see"}),
        ("NOUN", {"thought": "thought", "saw": "saw", "felt": "felt", "building": "building"}),
        ("NOUN", {"mice": "mouse", "children": "child", "river banks": "river_bank"}),
        ("ADJ", {"broken": "broken", "broke": "broke", "larger": "large", "worse": "bad"}),
        ("PROPN", {"Banks": "banks"}),
    ],
)
def test_an_english_lemma_suits_the_given_pos(pos, lemmas):
    assert {form: english_lemma(form, pos) for form in lemmas} == lemmas


def test_a_line_that_breaks_at_a_hyphen_gains_no_space(tmp_path):
    file = write(tmp_path / "a.txt", "He went to the well-\nknown bank -\nand sat.\n")
    assert texts(read(file)) == ["He went to the well-known bank - and sat."]


@pytest.mark.parametrize(
    ("text", "encoding"), [("学习", "gbk"), ("CAFÉ’S", "cp1252"), ("café", "utf-32")]
)
def test_a_given_encoding_is_obeyed_even_where_utf8_would_fit(tmp_path, text, encoding):
    assert texts(read(write(tmp_path / "a.txt", text, encoding), encoding=encoding)) == [text]


def test_a_byte_order_mark_outranks_the_given_encoding(tmp_path):
    for encoding in ("cp1252", "utf-8-sig", "utf-16"):
        write(tmp_path / f"{encoding}.txt", "The café shut.", encoding)
    assert texts(read(tmp_path, encoding="cp1252")) == ["The café shut."] * 3


def test_markup_of_an_unknown_kind_is_not_stored_as_text(tmp_path):
    assert "in no format" in refusal(write(tmp_path / "a.htm", "<html><p>A mill.</p></html>\n"))


def test_a_dictionary_is_loaded_once_however_many_languages_alternate(monkeypatch):
    loads = []
    monkeypatch.setattr(
        "simplemma.strategies.dictionaries.stream_dictionary_factory.StreamMap",
        lambda language: loads.append(language) or {},
    )
    # Languages that no other test reads, since these empty dictionaries stay in the cache.
    languages = ["cy", "ga", "gd", "gl", "gv", "hy", "is", "ka", "lv", "mk"]
    for word in ("one", "two"):
        for language in languages:
            guess_lemma(word, language)
    assert loads == languages


@pytest.mark.parametrize(
    ("language", "lemma", "text", "found"),
    [
        ("tr", "ırmak", "Irmak taştı. IRMAK ve ırmaklar, irmak değil.", "Irmak IRMAK ırmaklar"),
        ("tr", "İp", "İp koptu. İP ve ip, ıp değil.", "İp İP ip"),
        ("tr", "sinir", "SINIR ve SİNİR.", "SİNİR"),
        ("az", "ılıq", "Ilıq su. ILIQ hava.", "Ilıq ILIQ"),
        ("ru", "мёд", "Мёд и мед.", "Мёд мед"),
        ("ru", "мука", "Мука\u0301 и му\u0301ка, но не муха.", "Мука\u0301 му\u0301ка"),
        ("uk", "доро\u0301га", "Дорога і доро\u0301га.", "Дорога доро\u0301га"),
        ("fa", "یک", "یک و يك", "یک يك"),
        ("fa", "يك", "یک و يك", "یک يك"),
        ("ar", "قلم", "قَلَم و قلـم", "قَلَم قلـم"),
        ("ar", "أرض", "أرض و ارض", "أرض ارض"),
        ("he", "ספר", "סֵפֶר או ספר", "סֵפֶר ספר"),
        ("ro", "țară", "O ţară și o țară.", "ţară țară"),
        ("en", "field", "Two \ufb01elds and a fi\u00adeld.", "\ufb01elds fi\u00adeld"),
        ("el", "νόμος", "ΝΟΜΟΣ και νόμος", "ΝΟΜΟΣ νόμος"),
        ("la", "rosa", "Rosā et rosa", "Rosā rosa"),
        ("es", "papa", "El papá y el papa.", "papa"),
    ],
)
def test_a_lemma_is_found_in_the_spellings_that_its_readers_accept(
    tmp_path, language, lemma, text, found
):
    sentences = read(write(tmp_path / "a.txt", text), language=language, lemma=lemma)
    assert " ".join(token.form for token in targets(sentences)) == found


@pytest.mark.parametrize(
    ("language", "forms", "lemma"),
    [
        ("tr", ["Irmak", "IRMAK"], "ırmak"),
        ("ru", ["кни\u0301ги", "Книга"], "книга"),
        ("fa", ["كتاب", "کتاب"], "کتاب"),
        ("en", ["gar\u00addens", "gardens"], "garden"),
        (None, ["gar\u00addens"], "garden"),
    ],
)
def test_spellings_of_a_word_are_stored_with_one_lemma(language, forms, lemma):
    assert {guess_lemma(form, language) for form in forms} == {lemma}


def test_a_list_of_chapters_does_not_hide_that_a_book_is_english(tmp_path, caplog):
    contents = "".join(f"CHAPTER {'X' * n}VII. MR. QUILLAN\n\n" for n in range(9))
    sentences = read(write(tmp_path / "a.txt", contents + " ".join(PROSE)))
    assert (sentences[-1].tokens[0].lemma, caplog.messages) == ("be", [])
