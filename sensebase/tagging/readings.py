"""How a word of running text is to be read: as which lemma and POS, or as having no sense at all.

P(sense) = P(reading) × P(sense | reading). The first is a softmax over a word's readings and
"none", of a weighted sum of `features`. A multiword is weighed in the same way against its words.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from itertools import compress
from typing import NamedTuple

import numpy as np

from sensebase.analysis.sense_space.finding import find_sense_space
from sensebase.analysis.wsd.lemmas import Morphology, is_function_word, is_grammatical, joined
from sensebase.analysis.wsd.lexicon import Sense, Training
from sensebase.analysis.wsd.nearest import Scores
from sensebase.messages import warn
from sensebase.schema.arrays import Floats, Mask, Matrix, Reals, grouped
from sensebase.tagging.texts import TextWord
from sensebase.tagging.usage import APART, CLASSES, CONTENT, Counts, read_counts, read_probe

# A word is tagged, and a multiword is taken as one, if that is at least so likely. SemCor passes
# over many a content word, so half would be too much to ask of a word.
_LEAST_LIKELY = {"word": 0.3, "multiword": 0.5}
# A reading competes through its senses if it is at least this likely, beside the likeliest.
_CONTENDING = 0.1
# Log probabilities are cut off here, so that other features can outweigh a mistaken probe.
_FLOOR = -12.0
_NAME, _OTHER = CLASSES.index("name"), CLASSES.index("other")


class Reading(NamedTuple):
    lemma: str
    pos: str | None
    senses: tuple[Sense, ...]


def readings_of(senses: Sequence[Sense]) -> list[Reading]:
    by_word = grouped(senses, lambda sense: (sense.lemma, sense.pos))
    return [Reading(*word, tuple(listed)) for word, listed in by_word.items()]


@dataclass(eq=False)
class Candidate:
    """A word, or a run of words, that the inventory may know. Its `form` is as by `lemma_key`.

    Attributes:
        logits: (words, CLASSES) from the probe.
        has_capital: whether it has one that its place does not explain.
        places: those of its words in their sentence.
        is_marked: a use that a person has marked has a sense, unless there is evidence against.
        likely: once it is weighed, the probability of each reading. The rest is that of no sense.
    """

    form: str
    readings: Sequence[Reading]
    logits: Matrix
    has_capital: bool
    places: range = range(1)
    is_marked: bool = False
    likely: Floats = field(init=False)

    @property
    def kind(self) -> str:
        return "word" if len(self.places) == 1 else "multiword"

    @property
    def is_unlikely(self) -> bool:
        return bool(self.likely.sum() < _LEAST_LIKELY[self.kind])

    @property
    def is_grammatical(self) -> bool:
        return is_grammatical(*self.readings[int(self.likely.argmax())][:2])


def by_form(candidates: Iterable[Candidate]) -> Iterable[list[Candidate]]:
    """Groups that have the same form and readings, and so can be weighed at once."""
    groups = grouped(candidates, lambda c: (c.form, len(c.places), *(r[:2] for r in c.readings)))
    return groups.values()


def choose(candidates: Iterable[Candidate], words: Sequence[TextWord]) -> list[Candidate]:
    """Those of a sentence to tag, which do not overlap: the longest first, then the likeliest.

    Each keeps only the readings that contend.
    """
    # The probability that a word is in none of the multiwords that were passed over.
    alone, taken, chosen = np.ones(len(words)), set[int](), []
    for use in sorted(candidates, key=lambda use: (-len(use.places), -use.likely.sum())):
        if taken.intersection(use.places):
            continue
        # A POS that came with the word is trusted, so its readings share all the probability.
        if use.kind == "word" and words[use.places[0]].pos and use.likely.any():
            use.likely /= use.likely.sum()
        if use.is_unlikely:
            alone[use.places] *= 1 - use.likely.sum()
            continue
        taken.update(use.places)
        if not use.is_grammatical:
            contends = _contenders(use.likely)
            use.readings = list(compress(use.readings, contends))
            use.likely = use.likely[contends] * alone[use.places].min()
            chosen.append(use)
    return chosen


@cache
def shipped_weights() -> dict[str, dict[str, float]]:
    """The weight of each feature in each setting, as benchmarks/tagging.py fits them."""
    text = files(__package__).joinpath("reading_weights.json").read_text(encoding="utf-8")
    weights: dict[str, dict[str, float]] = json.loads(text)
    return weights


class ReadingClassifier:
    """Weighs a word's readings by whatever the store shows of them.

    Attributes:
        probe: None if the store has too few words with a POS to fit one on.
        counts: empty unless the training corpus is tagged throughout, and in the text's language.
    """

    def __init__(self, training: Training, morphology: Morphology) -> None:
        self.probe, self._morphology = read_probe(training), morphology
        self.counts: Counts = {} if morphology.is_foreign else read_counts(training)
        space = training.spaces[-1]
        # A sense space that was learnt with translations shows that its model is multilingual.
        if morphology.is_foreign and not (
            (senses := find_sense_space(training.session, space)) and senses.crossing
        ):
            warn(
                "The text is in another language than the training corpus. Its senses mean little "
                f"unless {space.model} is multilingual, as FacebookAI/xlm-roberta-base is."
            )

    @property
    def knows_function_words(self) -> bool:
        """False if the probe was fitted only on words that have a sense, and tells just a POS."""
        return self.probe is not None and bool(self.probe.weights[_OTHER].any())

    @property
    def setting(self) -> str:
        """The suffix that names this store's set of weights in reading_weights.json."""
        if self.knows_function_words:
            return "" if self.counts else " in another language"
        return " from counts" if self.counts else " by rule"

    def logits(self, vectors: Matrix) -> Matrix:
        """(words, CLASSES), for vectors summed over the layers. A mean's are the mean of these."""
        if self.probe is None:
            return np.zeros((len(vectors), len(CLASSES)), np.float32)
        return np.asarray(vectors @ self.probe.weights.T + self.probe.offsets, np.float32)

    def is_ruled_out(self, form: str) -> bool:
        """Where the probe cannot tell a function word, a list of the English ones stands in."""
        is_listed = self._morphology.is_english and is_function_word(form)
        return is_listed and not self.knows_function_words

    def weigh(self, candidates: Iterable[Candidate]) -> None:
        """Sets how `likely` the readings of each are."""
        for uses in by_form(candidates):
            weights, readings = shipped_weights()[uses[0].kind + self.setting], uses[0].readings
            values, no_sense = np.zeros((len(uses), len(readings))), np.zeros(len(uses))
            for name, feature in self.features(uses).items():
                values += weights.get(name, 0) * feature
            capital, marked = np.array([(use.has_capital, use.is_marked) for use in uses]).T
            if not self.knows_function_words:
                # Such a probe cannot recognise names either, so a capital is taken to show one.
                values[capital & ~marked] += _FLOOR
            if self.is_ruled_out(uses[0].form):
                values += _FLOOR * np.array([r.pos in (None, *CONTENT) for r in readings])
            elif self.probe is None:
                no_sense[marked & ~capital] = -np.inf
            totals = np.logaddexp(no_sense, np.logaddexp.reduce(values, axis=1))
            for use, likely in zip(uses, np.exp(values - totals[:, None]), strict=True):
                use.likely = likely

    def features(self, uses: Sequence[Candidate]) -> dict[str, Reals]:
        """For one group of `by_form`. Each broadcasts to (uses, readings). No sense counts as 0."""
        form, readings, counts = uses[0].form, uses[0].readings, self.counts
        logits = np.stack([use.logits for use in uses])
        members = np.array([_members(reading.pos) for reading in readings]).T
        classes = self._class_shares(logits.mean(axis=1), members)
        capital = np.array([[use.has_capital] for use in uses], float)
        features = {
            "any": np.ones(1),
            **{pos: np.array([r.pos == pos for r in readings], float) for pos in CONTENT[1:]},
            "class": _log(classes @ members),
            "capital": capital,
            "is_lemma": np.array([joined(r.lemma) == joined(form) for r in readings], float),
            "log_senses": np.log([len(r.senses) for r in readings]),
        }
        if self.knows_function_words:
            features |= {
                "class_none": _log(classes[:, _NAME:].sum(axis=1, keepdims=True)),
                "class_name": _log(classes[:, [_NAME]]),
                "capital_name": capital * _log(classes[:, [_NAME]]),
            }
        if not self._morphology.is_foreign:
            misfits = [not self._morphology.may_inflect(form, r.lemma, r.pos) for r in readings]
            features["misfit"] = np.array(misfits, float)
        if counts:
            times_read = np.array([counts.get((form, r.lemma, r.pos), 0) for r in readings])
            trained = np.array([sum(len(sense.uses) for sense in r.senses) for r in readings])
            features |= {
                "log_count": np.log1p(times_read),
                "is_seen": (times_read > 0).astype(float),
                "log_uses": np.log1p(trained),
                "has_uses": (trained > 0).astype(float),
                "log_count_other": np.log1p([counts.get((form, "", "other"), 0)]),
                "log_count_name": capital * np.log1p(counts.get((form, "", "name"), 0)),
            }
        if uses[0].kind == "word":
            return features | {"is_short": np.array([len(form) < 3 and form.isascii()], float)}

        first, last = (self._class_shares(logits[:, end], members) for end in (0, -1))
        is_verb = np.array([r.pos == "VERB" for r in readings], float)
        features |= {
            "class_head": _log(first @ members) * is_verb + _log(last @ members) * (1 - is_verb),
            "is_hyphenated": np.array(["-" in form], float),
            "is_long": np.array([logits.shape[1] > 2], float),
        }
        if self.knows_function_words:
            features |= {
                "first_other": first[:, [_OTHER]],
                "last_other": last[:, [_OTHER]],
                "verb_last_other": is_verb * _log(last[:, [_OTHER]]),
                "verb_last_adverb": is_verb * _log(last[:, [CLASSES.index("ADV")]]),
            }
        else:
            words = joined(form).split("_")
            features["first_other"] = np.array([self.is_ruled_out(words[0])], float)
            features["last_other"] = np.array([self.is_ruled_out(words[-1])], float)
        if counts:
            apart = np.array([counts.get((joined(r.lemma), "", APART), 0) for r in readings])
            features |= {"log_apart": np.log1p(apart), "is_seen_apart": (apart > 0).astype(float)}
        return features

    def _class_shares(self, logits: Matrix, members: Mask) -> Floats:
        """Without a probe, the classes that the readings have are equally likely."""
        if self.probe is None:
            logits = logits + _FLOOR * ~members.any(axis=1)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
        shares: Floats = odds / odds.sum(axis=1, keepdims=True)
        return shares

    def applied(self, scores: Scores, senses: Sequence[Sense], uses: Sequence[Candidate]) -> Scores:
        """A method's scores for `senses`, given the weighed readings, which the `uses` share.

        A method without confidences keeps its scores, and the likeliest reading's senses go first.
        """
        columns = {(reading.lemma, reading.pos): n for n, reading in enumerate(uses[0].readings)}
        owners = np.array([columns[sense.lemma, sense.pos] for sense in senses])
        present, owners = np.unique(owners, return_inverse=True)
        likely = np.maximum([use.likely[present] for use in uses], 1e-30)
        if scores.confidences is None:
            preferred = owners == likely.argmax(axis=1)[:, None]
            return replace(scores, preferred=preferred) if self.probe else scores
        totals = np.column_stack(
            [np.logaddexp.reduce(scores.values[:, owners == n], axis=1) for n in np.unique(owners)]
        )
        # How well its senses fit also tells *glasses* from *glass*, which the POS cannot. Without
        # a probe, that is all that the context says.
        weight = shipped_weights()["senses"]["fit"] if self.probe else 1
        close = likely * _contenders(likely)
        shares = close * np.exp(weight * (totals - totals.max(axis=1, keepdims=True)))
        shares *= close.sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
        values = (np.log(np.where(close, shares, likely)) - totals)[:, owners] + scores.values
        return Scores(values, confidences=np.minimum(np.exp(values), 1))


def _contenders(likely: Floats) -> Mask:
    """Which readings of each use are likely enough for their senses to be compared."""
    return np.asarray(likely >= _CONTENDING * likely.max(axis=-1, keepdims=True))


def _members(pos: str | None) -> list[bool]:
    """The probe's classes that a POS may show as."""
    classes = CONTENT if pos is None else [pos if pos in CONTENT else "other"]
    return [name in classes for name in CLASSES]


def _log(shares: Floats) -> Floats:
    return np.log(np.maximum(shares, np.exp(_FLOOR)))
