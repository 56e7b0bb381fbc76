"""The contract that every family of models keeps."""

import unicodedata

import numpy as np
import pytest

from sensebase.errors import InputError
from sensebase.schema.passages import Passage, Span
from tests.ingest.encoding.families import LAYERS, POSITIONS
from tests.ingest.encoding.plain import assert_same, spaced

ALL = list(range(LAYERS + 1))
SENTENCE = ["She", "sat", "on", "the", "bank", "by", "the", "riverbank", "!"]
CAUSAL = {"gpt2", "ctrl", "llama"}
LAST_POSITION = CAUSAL | {"xlnet", "t5", "byt5"}
STAND_INS = dict.fromkeys(CAUSAL, "last sub-word") | dict.fromkeys(["t5", "byt5"], "closing")


def word_vectors(encoder, passages):
    """(layers, words, dimension), for the words that were found."""
    encoded = encoder.encode(passages, layers=ALL)
    return np.stack([encoded.words[layer][encoded.found] for layer in ALL])


def sentence_vectors(encoder, passages, pool):
    encoded = encoder.encode(passages, layers=ALL, pools=[pool])
    return np.stack([encoded.sentences[layer, pool] for layer in ALL])


def test_shape_is_read_from_the_files(family):
    assert (family.checkpoint.dimension, family.checkpoint.layers) == (32, LAYERS)


def test_words_match_a_plain_pass(family):
    vectors = word_vectors(family.encoder, [spaced(SENTENCE)])
    assert vectors.dtype == np.float32
    assert_same(vectors, family.plain.means(SENTENCE))


@pytest.mark.parametrize("layer", ALL)
def test_a_layer_is_the_same_when_asked_for_alone(family, layer):
    encoded = family.encoder.encode([spaced(SENTENCE)], layers=[layer])
    assert_same(encoded.words[layer], family.plain.means(SENTENCE)[layer])


@pytest.mark.parametrize(("subwords", "index"), [("first", 0), ("last", -1)])
def test_first_and_last_subwords(family, subwords, index):
    expected = np.stack([word[:, index] for word in family.plain.words(SENTENCE)], axis=1)
    assert_same(word_vectors(family.encoder_with(subwords=subwords), [spaced(SENTENCE)]), expected)


def test_a_batch_changes_nothing(family):
    sentences = [["Bank"], SENTENCE, ["the", "river", "rose"], ["Bank"], SENTENCE[:5]]
    expected = np.concatenate([family.plain.means(words) for words in sentences], axis=1)
    assert_same(word_vectors(family.encoder, [spaced(words) for words in sentences]), expected)


def test_raw_text_keeps_its_spacing(family):
    text = "the  bank,\tby the(river)"
    ids = family.plain.ids(text)
    assert family.encoder.tokenizer.ids([text]) == [ids]
    states = family.plain.states(text)
    assert_same(sentence_vectors(family.encoder, [Passage(text)], "mean")[:, 0], states.mean(1))
    bracket = word_vectors(family.encoder, [Passage(text, [Span(len(text) - 1, len(text))])])
    assert_same(bracket[:, 0], states[:, family.plain.opening + len(ids) - 1])


def test_sentence_token(family, caplog):
    encoder, texts = family.encoder_with(), ["the bank rose", "She sat by the river again"]
    vectors = sentence_vectors(encoder, [Passage(text) for text in texts], "cls")
    position = -1 if family.name in LAST_POSITION else 0
    assert_same(vectors, np.stack([family.plain.states(t)[:, position] for t in texts], axis=1))
    notices = [message for message in caplog.messages if "'cls' pooling" in message]
    assert len(notices) == (family.name in STAND_INS)
    assert all(STAND_INS[family.name] in notice for notice in notices)


def test_a_pair_follows_the_tokenizers_template(family):
    first, second = "she sat on a bank", "it rose by the river"
    segments = {"return_token_type_ids": True} if family.name == "xlnet" else {}
    states = family.plain.run(family.plain.tokenizer(first, second, **segments))
    pair = Passage(first, [Span(15, 20, 1), Span(13, 17, 0)], second)
    vectors = sentence_vectors(family.encoder, [Passage("a bank"), pair], "mean")
    assert_same(vectors[:, 0], family.plain.states("a bank").mean(axis=1))
    assert_same(vectors[:, 1], states.mean(axis=1))

    end = states.shape[1] - family.plain.closing
    river = states[:, end - len(family.plain.subwords(second.split())[-1]) : end]
    bank = states[:, family.plain.opening + family.plain.subwords(first.split())[-1]]
    expected = np.stack([river.mean(axis=1), bank.mean(axis=1)], axis=1)
    assert_same(word_vectors(family.encoder, [pair]), expected)


def test_context_is_seen_but_not_pooled(family):
    before, own, after = ["It", "rose"], ["the", "bank", "closed"], ["we", "sat"]
    passage = spaced(own, before=before, after=[" ".join(after)])
    words = [*before, *own, *after]
    assert_same(word_vectors(family.encoder, [passage]), family.plain.means(words)[:, 2:5])

    plain, states = family.plain, family.plain.states(" ".join(words))
    numbers = plain.subwords(words)
    positions = [
        *range(plain.opening),
        *range(plain.opening + numbers[2][0], plain.opening + numbers[4][-1] + 1),
        *range(-plain.closing, 0),
    ]
    if family.name == "byt5":  # The space that opens the sentence is a sub-word of its own.
        positions.append(numbers[2][0] - 1)
    pooled = sentence_vectors(family.encoder, [passage], "mean")
    assert_same(pooled[:, 0], states[:, positions].mean(axis=1))


def test_the_real_limit_is_used_in_full(family):
    limit = {"bert": 128, "byt5": 128, "xlnet": 512}.get(family.name, POSITIONS)
    assert family.encoder.limit == limit
    room = limit - family.plain.opening - family.plain.closing
    text = "a" * room if family.name == "byt5" else " ".join("a" * room)
    states = family.plain.states(text)
    assert states.shape[1] == limit
    assert_same(sentence_vectors(family.encoder, [Passage(text)], "mean")[:, 0], states.mean(1))


def test_long_text_is_read_in_overlapping_windows(family):
    words, plain = SENTENCE * 3, family.plain
    ids = plain.ids(" ".join(words))
    size = 16 - plain.opening - plain.closing
    starts = [*range(0, len(ids) - size, size // 2), len(ids) - size]
    passes = {start: plain.states_of_ids(ids[start : start + size]) for start in starts}

    def state(number):
        holding = [start for start in starts if start <= number < start + size]
        central = min(reversed(holding), key=lambda start: abs(start + size / 2 - number - 0.5))
        start = holding[0] if family.name in CAUSAL else central
        return passes[start][:, plain.opening + number - start]

    stitched = np.stack([state(number) for number in range(len(ids))], axis=1)
    encoder, passages = family.encoder_with(limit=16), [spaced(words)]
    expected = [stitched[:, numbers].mean(axis=1) for numbers in plain.subwords(words)]
    assert_same(word_vectors(encoder, passages), np.stack(expected, axis=1))

    averaged = np.mean(list(passes.values()), axis=0)
    specials = averaged[:, [*range(plain.opening), *range(-plain.closing, 0)]]
    everything = np.concatenate([stitched, specials], axis=1)
    assert_same(sentence_vectors(encoder, passages, "mean")[:, 0], everything.mean(axis=1))
    token = averaged[:, -1 if family.name in LAST_POSITION else 0]
    expected = stitched[:, -1] if family.name in CAUSAL else token
    assert_same(sentence_vectors(encoder, passages, "cls")[:, 0], expected)


def test_empty_text_has_a_sentence_vector(family):
    encoded = family.encoder.encode(
        [Passage("", [Span(0, 0)]), Passage("", text_pair="")], layers=[1], pools=["cls", "mean"]
    )
    assert encoded.found.tolist() == [False]
    assert encoded.subwords == 0
    assert all(np.linalg.norm(rows, axis=1).all() for rows in encoded.sentences.values())


def test_short_cuts_are_taken_where_they_are_safe(family):
    network = family.encoder.exact
    assert network.causal == network.ignores_endings == (family.name in CAUSAL)
    assert network.packed == (family.name in ("bert", "roberta", "xlm_roberta", "distilbert"))
    assert network.ignores_padding == (family.name != "convbert")
    assert bool(network.taps) == (family.name != "xlnet")  # Its blocks put time before batch.


HARD_CASES = {
    "repeated word": ["a", "bank", "and", "a", "bank", "rose"],
    "words with no sub-words": ["the", "\u2060", "\u00ad", "\x7f", "river", "rose"],
    "decomposed accents": ["e\u0301te\u0301", "a\u0300", "Ko\u0308ln"],
    "multi-word token": ["we", "sat on", "3 400", "banks"],
    "special-token text": ["<s>", "[CLS]", "<cls>", "<unk>", "</s>", "<|endoftext|>", "it"],
    "no spaces": ["我", "去", "河岸", "。"],
    "unknown characters": ["a", "🦦", "by", "ꙮ", "it"],
    "one word": ["River"],
    "longer than the model": ["the", "water", "rose"] * 60 + ["bank"],
    "one very long word": ["a", "q9" * 300, "bank"],
}


@pytest.mark.parametrize(
    "case",
    [
        "repeated word",
        "words with no sub-words",
        "multi-word token",
        "unknown characters",
        "one word",
    ],
)
def test_each_word_has_its_own_subwords_or_none(family, case):
    words, plain = HARD_CASES[case], family.plain
    encoded = family.encoder.encode(
        [spaced(words), Passage("the bank " * 5)], layers=[LAYERS], pools=["mean"]
    )
    ids, numbers = np.array(plain.ids(" ".join(words))), plain.subwords(words)
    assert encoded.found.tolist() == [len(own) > 0 for own in numbers]
    assert encoded.found.all() or case == "words with no sub-words"
    assert_same(encoded.words[LAYERS][encoded.found], plain.means(words)[LAYERS])
    assert len(np.unique(encoded.words[LAYERS][encoded.found], axis=0)) == encoded.found.sum()

    unknown = ids == plain.tokenizer.unk_token_id
    assert encoded.unknown.tolist() == [len(own) > 0 and unknown[own].all() for own in numbers]
    assert encoded.subwords == len(ids) + len(plain.ids("the bank " * 5))
    assert encoded.unknown_subwords == unknown.sum()


def test_decomposed_accents_read_as_composed(family):
    words = HARD_CASES["decomposed accents"]
    composed = [unicodedata.normalize("NFC", word) for word in words]
    assert_same(word_vectors(family.encoder, [spaced(words)]), family.plain.means(composed))


def test_special_token_text_is_ordinary(family):
    words = HARD_CASES["special-token text"] + family.plain.tokenizer.all_special_tokens
    (ids,) = family.encoder.tokenizer.ids([" ".join(words)])
    assert not set(ids) & set(family.plain.tokenizer.all_special_ids)
    assert family.encoder.encode([spaced(words)], layers=[1]).found.all()
    assert_same(word_vectors(family.encoder, [spaced(SENTENCE)]), family.plain.means(SENTENCE))


def test_words_without_spaces(family):
    words = HARD_CASES["no spaces"]
    text = "".join(words)
    spans = [Span(text.index(word), text.index(word) + len(word)) for word in words]
    encoded = family.encoder.encode([Passage(text, spans)], layers=[LAYERS])
    assert encoded.found.all()
    states = family.plain.states(text)[LAYERS, family.plain.opening :]
    tokens = family.plain.tokenizer.tokenize(text)
    if "我去" in tokens:
        assert_same(encoded.words[LAYERS][:2], states[[tokens.index("我去")] * 2])
        assert encoded.unknown.tolist()[:2] == [False, False]
        assert encoded.unknown[-1]
    elif family.name in ("bert", "distilbert", "convbert", "xlm", "ctrl"):
        assert encoded.unknown[:-1].all()  # XLM rewrites the full stop as one it knows.
    else:  # Three bytes to a character, after Llama's opening space.
        by_character = states[len(tokens) - 3 * len(text) : len(tokens)].reshape(len(text), 3, -1)
        assert_same(encoded.words[LAYERS], [by_character[a:b].mean((0, 1)) for a, b, _ in spans])


@pytest.mark.parametrize("case", ["longer than the model", "one very long word"])
def test_nothing_is_truncated(family, case):
    words, plain = HARD_CASES[case], family.plain
    encoded = family.encoder.encode([spaced(words)], layers=[LAYERS])
    assert encoded.found.tolist() == [True] * len(words)
    assert np.linalg.norm(encoded.words[LAYERS], axis=1).all()
    ending = plain.ids(" ".join(words))[-(family.encoder.limit - plain.opening - plain.closing) :]
    last_word = plain.subwords(["a", words[-1]])[-1]
    states = plain.states_of_ids(ending)[LAYERS, : plain.opening + len(ending)]
    if len(last_word) == 1:  # A longer word may begin in the window before.
        assert_same(encoded.words[LAYERS][-1], states[-1])


def test_an_opening_token_takes_the_first_position(family):
    if family.name not in CAUSAL:
        with pytest.raises(InputError, match="read left to right"):
            family.encoder_with(bos=True)
        return
    plain, text = family.plain, " ".join(SENTENCE)
    opening = {"gpt2": "<|endoftext|>", "llama": "<s>", "ctrl": "<unk>"}[family.name]
    ids = [plain.tokenizer.convert_tokens_to_ids(opening), *plain.ids(text)]
    states, encoder = plain.run({"input_ids": ids})[:, 1:], family.encoder_with(bos=True)
    expected = np.stack([states[:, own].mean(axis=1) for own in plain.subwords(SENTENCE)], axis=1)
    assert_same(word_vectors(encoder, [spaced(SENTENCE)]), expected)
    assert_same(sentence_vectors(encoder, [Passage(text)], "mean")[:, 0], states.mean(axis=1))
    assert_same(sentence_vectors(encoder, [Passage(text)], "cls")[:, 0], states[:, -1])
    assert sentence_vectors(encoder, [Passage("")], "mean").any()
    assert len(word_vectors(encoder, [spaced(["bank"] * 2 * POSITIONS)])[0]) == 2 * POSITIONS


def test_a_long_text_is_cropped_around_each_word(family):
    words, plain = SENTENCE * 3, family.plain
    ids, encoder = plain.ids(" ".join(words)), family.encoder_with(crop=12)
    expected = []
    for own in plain.subwords(words):
        before = 12 - len(own) if family.name in CAUSAL else (12 - len(own)) // 2
        start = max(0, min(own[0] - before, len(ids) - 12))
        states = plain.states_of_ids(ids[start : start + 12])
        expected.append(states[:, plain.opening + own - start].mean(axis=1))
    assert_same(word_vectors(encoder, [spaced(words)]), np.stack(expected, axis=1))
    whole = plain.states(" ".join(words)).mean(axis=1)
    if len(ids) < encoder.limit - 2:
        assert_same(sentence_vectors(encoder, [spaced(words)], "mean")[:, 0], whole)
    assert_same(word_vectors(encoder, [spaced(["a", "bank"])]), plain.means(["a", "bank"]))


@pytest.mark.parametrize("layers", [[1], [0, 2, LAYERS]])
def test_a_few_words_of_each_sentence_match_a_plain_pass(family, layers):
    sentences = [(SENTENCE * 2)[n : 2 * n + 4] for n in range(9)]
    passages = [Passage(p.text, p.spans[2:3]) for p in map(spaced, sentences)]
    encoded = family.encoder.encode(passages, layers=layers, pools=["cls"])
    words = np.stack([family.plain.means(words)[:, 2] for words in sentences], axis=1)
    position = -1 if family.name in LAST_POSITION else 0
    tokens = np.stack([family.plain.states(p.text)[:, position] for p in passages], axis=1)
    for layer in layers:
        assert_same(encoded.words[layer], words[layer])
        assert_same(encoded.sentences[layer, "cls"], tokens[layer])
