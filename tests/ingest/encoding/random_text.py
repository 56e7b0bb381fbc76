"""Random Unicode, rich in what tokenizers delete, merge, expand or reserve."""

from hypothesis import strategies as st

from sensebase.ingest.encoding.alignment import align
from tests.ingest.encoding.plain import spaced

AWKWARD = [
    *"\u200b\u00ad\u200d\ufeff\ufffd\x00\x04\x7f\u0301\u0323\u1100\u1161\ufe0f",
    *"ﬁ½™İßΣ▁Ġｶﾞำ🪿我去行,",
    *["</s>", "<unk>", "[SEP]", "<|endoftext|>", "＜/s＞", "@@", "##", "bank", "a", "7"],
]
# Moses cuts at quotation marks and full stops by what the neighbouring words are.
_CHARACTERS = st.characters(exclude_categories=["Cs", "Z", "Cc", "P", "Sk"])
_WORD = st.lists(st.sampled_from(AWKWARD) | _CHARACTERS, min_size=1, max_size=4).map("".join)
WORDS = st.lists(_WORD, min_size=1, max_size=6)
TEXT = st.lists(
    st.sampled_from([*AWKWARD, " ", "\n", "\u00a0"]) | st.characters(exclude_categories=["Cs"]),
    max_size=12,
).map("".join)


def assert_words_own_their_subwords(tokenizer, words):
    """In a sentence, each word's sub-words spell what they do when the word stands alone."""

    def spelling(ids):
        return "".join(map(tokenizer.loaded.convert_ids_to_tokens, ids)).translate(
            dict.fromkeys(map(ord, "▁Ġ "))
        )

    (aligned,) = align([spaced(words)], tokenizer)
    own = [aligned.ids[part.start : part.stop] for part in aligned.words]
    assert list(map(spelling, own)) == list(map(spelling, tokenizer.ids(words)))
    numbers = [number for part in aligned.words for number in part]
    assert numbers == sorted(set(numbers))
