import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sensebase.errors import InputError
from sensebase.ingest.encoding.alignment import align
from sensebase.ingest.encoding.offsets import ComposedText
from sensebase.ingest.encoding.plan import cover
from sensebase.schema.passages import Passage, Span
from tests.ingest.encoding.plain import spaced
from tests.ingest.encoding.random_text import TEXT, WORDS, assert_words_own_their_subwords

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)


def nfc(text):
    return unicodedata.normalize("NFC", text.replace("ſ", "s"))


@seeded
@given(words=WORDS)
def test_random_words_own_their_subwords(family, words):
    assert_words_own_their_subwords(family.encoder.tokenizer, words)


@settings(seeded, max_examples=10)
@given(text=TEXT, cuts=st.lists(st.integers(0, 30), min_size=2, max_size=6))
def test_any_span_has_a_vector_or_is_counted_as_having_none(family, text, cuts):
    cuts = sorted(min(cut, len(text)) for cut in cuts)
    spans = [Span(start, end) for start, end in pairwise(cuts)]
    encoded = family.encoder.encode([Passage(text, spans)], layers=[1])
    assert encoded.words[1].any(axis=1).tolist() == encoded.found.tolist()
    for (start, end, _), found in zip(spans, encoded.found, strict=True):
        word = text[start:end]
        assert found or not any(c.isascii() and c.isalnum() for c in word)


@settings(seeded, max_examples=100)
@given(before=TEXT, word=TEXT, after=TEXT)
def test_spans_follow_their_text_through_composition(before, word, after):
    composed = ComposedText(f"{before} {word} {after}")
    start, end = composed.span(len(before) + 1, len(before) + 1 + len(word))
    assert composed.text == nfc(f"{before} {word} {after}")
    assert composed.text[start:end].strip(" ") == nfc(word).strip(" ")


def test_part_of_a_composed_character_grows_to_all_of_it():
    composed = ComposedText("\u1112\u1161\u11ab e\u0301x")
    assert composed.text == "한 éx"
    assert [composed.span(*span) for span in [(1, 2), (5, 6), (6, 7)]] == [(0, 1), (2, 3), (3, 4)]


def test_a_long_s_is_read_as_an_s(bert):
    old, new = (
        bert.encoder.encode([spaced([she, "sat", "on", "the", "bank"])], layers=[1])
        for she in ("ſhe", "she")
    )
    assert not old.unknown.any()
    assert (old.words[1] == new.words[1]).all()


def test_half_a_surrogate_pair_does_not_move_other_words(bert):
    encoded = bert.encoder.encode([spaced(["a", "\ud83e", "bank"])], layers=[1])
    assert encoded.found.tolist() == [True, False, True]


def test_a_deleted_character_inside_a_subword_is_no_word(bert):
    passage = Passage("ba\u00adnk", [Span(0, 2), Span(2, 3), Span(3, 5)])
    assert align([passage], bert.encoder.tokenizer)[0].words == [range(1), range(0), range(1)]


def test_moses_reordering_and_rewriting_are_followed(family_named):
    tokenizer, text = family_named("xlm").encoder.tokenizer, "“Éa”, ``it'' …"
    found = [
        (tokenizer.loaded.convert_ids_to_tokens(id_), text[a:b])
        for id_, (a, b) in zip(*tokenizer.split([text])[0], strict=True)
    ]
    assert [(token.removesuffix("</w>"), source) for token, source in found][:5] == [
        ('"', "“"),
        ("e", "É"),
        ("a", "a"),
        (",", ","),
        ('"', "”"),
    ]
    assert ("it</w>", "it") in found
    assert found[-1][1] == "…"


def test_a_tokenizer_without_offsets_still_sees_the_whole_sentence(family_named):
    xlm, text = family_named("xlm"), "the bank 's rate etc. and the banks' loan"
    assert xlm.encoder.tokenizer.ids([text]) == [xlm.plain.ids(text)]


@pytest.mark.parametrize("span", [Span(2, 7), Span(-1, 2), Span(3, 2), Span(0, 1, 1)])
def test_a_span_outside_its_sentence_is_refused(bert, span):
    with pytest.raises(InputError, match="outside the sentence 'a bank'"):
        align([Passage("a bank", [span])], bert.encoder.tokenizer)


@settings(seeded, max_examples=100)
@given(
    sizes=st.tuples(*[st.integers(0, 60)] * 3), capacity=st.integers(4, 40), causal=st.booleans()
)
def test_windows_keep_each_subword_once(sizes, capacity, causal):
    own = range(sizes[0], sizes[0] + sizes[1])
    windows = cover(sum(sizes), own, capacity=capacity, causal=causal)
    assert [number for _, kept in windows for number in kept] == list(own)
    for seen, kept in windows:
        assert set(kept) <= set(seen) <= set(range(sum(sizes)))
        assert len(seen) == min(capacity, own.stop if causal else sum(sizes))


def test_context_is_trimmed_evenly():
    assert cover(100, range(40, 50), capacity=20, causal=False)[0][0] == range(35, 55)
    assert cover(52, range(40, 50), capacity=20, causal=False)[0][0] == range(32, 52)
    assert cover(100, range(40, 50), capacity=20, causal=True)[0][0] == range(30, 50)
