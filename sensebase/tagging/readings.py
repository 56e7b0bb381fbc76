"""How a word of running text is to be read: as which lemma and POS, or as having no sense at all.

P(sense) = P(reading) × P(sense | reading). The first is a softmax over a word's readings and
"none", of a weighted sum of `features`. A multiword is weighed in the same way against its words.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensebase.analysis.sense_space.finding import find_sense_space
from sensebase.analysis.wsd.lemmas import Morphology, is_function_word, joined
from sensebase.analysis.wsd.lexicon import Sense, Training
from sensebase.analysis.wsd.nearest import Scores
from sensebase.messages import warn
from sensebase.schema.arrays import Floats, Matrix
from sensebase.store.log.entries import Space
from sensebase.tagging.usage import APART, CLASSES, CONTENT, Counts, read_counts, read_probe

# A word is tagged, and a multiword is taken as one, if that is at least so likely. SemCor passes
# over many a content word, so half would be too much to ask of a word.
LEAST_LIKELY = {"word": 0.3, "multiword": 0.5}
# A reading competes through its senses if it is at least this likely, beside the likeliest.
CONTENDING = 0.1
# Log probabilities are cut off here, so that other features can outweigh a mistaken probe.
_FLOOR = -12.0
_NAME, _OTHER = CLASSES.index("name"), CLASSES.index("other")


class Reading(NamedTuple):
    lemma: str
    pos: str | None
    senses: tuple[Sense, ...]


def readings_of(senses: Sequence[Sense]) -> list[Reading]:
    by_word = defaultdict(list)
    for sense in senses:
        by_word[sense.lemma, sense.pos].append(sense)
    return [Reading(*word, tuple(listed)) for word, listed in by_word.items()]


@dataclass(frozen=True)
class Cues:
    """Some uses of one form, spelt as by `lemma_key`.

    Attributes:
        logits: (uses, words, CLASSES) from the probe. Several words may also be read one by one.
        capital: (uses,), whether it has a capital that its place does not explain.
    """

    form: str
    logits: Matrix
    capital: NDArray[np.bool_]

    @property
    def kind(self) -> str:
        return "word" if self.logits.shape[1] == 1 else "multiword"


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

    def __init__(self, training: Training, spaces: Sequence[Space], morphology: Morphology) -> None:
        self.probe, self._morphology = read_probe(training, spaces), morphology
        self.counts: Counts = {} if morphology.is_foreign else read_counts(training)
        if morphology.is_foreign and not _is_known_multilingual(training, spaces[-1]):
            warn(
                "The text is in another language than the training corpus. Its senses mean little "
                f"unless {spaces[-1].model} is multilingual, as FacebookAI/xlm-roberta-base is."
            )

    @property
    def knows_function_words(self) -> bool:
        return self.probe is not None and self.probe.knows_function_words

    @property
    def setting(self) -> str:
        """The suffix that names this store's set of weights in reading_weights.json."""
        if self.knows_function_words:
            return "" if self.counts else " in another language"
        return " from counts" if self.counts else " by rule"

    def logits(self, vectors: Matrix) -> Matrix:
        if self.probe is None:
            return np.zeros((len(vectors), len(CLASSES)), np.float32)
        return self.probe.logits(vectors)

    def is_ruled_out(self, form: str) -> bool:
        """Where the probe cannot tell a function word, a list of the English ones stands in."""
        is_listed = self._morphology.is_english and is_function_word(form)
        return is_listed and not self.knows_function_words

    def weigh(
        self, cues: Cues, readings: Sequence[Reading], *, marked: NDArray[np.bool_] | bool = False
    ) -> Floats:
        """(uses, readings) probabilities. What a row lacks of 1 is that of having no sense.

        A use that a person has `marked` has a sense, unless there is evidence that it has none.
        """
        weights = shipped_weights()[cues.kind + self.setting]
        values = np.zeros((len(cues.capital), len(readings)))
        for name, feature in self.features(cues, readings).items():
            values += weights.get(name, 0) * feature
        no_sense = np.zeros(len(values))
        if not self.knows_function_words:
            # Such a probe cannot recognise names either, so a capitalised word is taken for one.
            values[cues.capital & np.logical_not(marked)] += _FLOOR
        if self.is_ruled_out(cues.form):
            values += _FLOOR * np.array([reading.pos in (None, *CONTENT) for reading in readings])
        elif self.probe is None:
            no_sense[marked & ~cues.capital] = -np.inf
        totals = np.logaddexp(no_sense, np.logaddexp.reduce(values, axis=1))
        likely: Floats = np.exp(values - totals[:, None])
        return likely

    def features(self, cues: Cues, readings: Sequence[Reading]) -> dict[str, NDArray[np.floating]]:
        """Each broadcasts to (uses, readings), and is relative to having no sense, which is 0."""
        form, counts = cues.form, self.counts
        members = np.array([_members(reading.pos) for reading in readings]).T
        classes = self._class_shares(cues.logits.mean(axis=1), members)
        capital = cues.capital[:, None].astype(np.float64)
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
            uses = np.array([sum(len(sense.uses) for sense in r.senses) for r in readings])
            features |= {
                "log_count": np.log1p(times_read),
                "is_seen": (times_read > 0).astype(float),
                "log_uses": np.log1p(uses),
                "has_uses": (uses > 0).astype(float),
                "log_count_other": np.log1p([counts.get((form, "", "other"), 0)]),
                "log_count_name": capital * np.log1p(counts.get((form, "", "name"), 0)),
            }
        if cues.kind == "word":
            return features | {"is_short": np.array([len(form) < 3 and form.isascii()], float)}
        return features | self._multiword_features(cues, readings, members)

    def _multiword_features(
        self, cues: Cues, readings: Sequence[Reading], members: NDArray[np.bool_]
    ) -> dict[str, NDArray[np.floating]]:
        first, last = (self._class_shares(cues.logits[:, end], members) for end in (0, -1))
        is_verb = np.array([r.pos == "VERB" for r in readings], float)
        features = {
            "class_head": _log(first @ members) * is_verb + _log(last @ members) * (1 - is_verb),
            "is_hyphenated": np.array(["-" in cues.form], float),
            "is_long": np.array([cues.logits.shape[1] > 2], float),
        }
        if self.knows_function_words:
            features |= {
                "first_other": first[:, [_OTHER]],
                "last_other": last[:, [_OTHER]],
                "verb_last_other": is_verb * _log(last[:, [_OTHER]]),
                "verb_last_adverb": is_verb * _log(last[:, [CLASSES.index("ADV")]]),
            }
        else:
            words = joined(cues.form).split("_")
            features["first_other"] = np.array([self.is_ruled_out(words[0])], float)
            features["last_other"] = np.array([self.is_ruled_out(words[-1])], float)
        if self.counts:
            apart = np.array([self.counts.get((joined(r.lemma), "", APART), 0) for r in readings])
            features |= {"log_apart": np.log1p(apart), "is_seen_apart": (apart > 0).astype(float)}
        return features

    def _class_shares(self, logits: Matrix, members: NDArray[np.bool_]) -> Floats:
        """Without a probe, the classes that the readings have are equally likely."""
        if self.probe is None:
            logits = logits + _FLOOR * ~members.any(axis=1)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
        shares: Floats = odds / odds.sum(axis=1, keepdims=True)
        return shares

    def applied(
        self, scores: Scores, senses: Sequence[Sense], readings: Sequence[Reading], likely: Floats
    ) -> Scores:
        """A method's scores for `senses`, once their readings are known to be so `likely`.

        A method without confidences keeps its scores, and the likeliest reading's senses go first.
        """
        columns = {(reading.lemma, reading.pos): n for n, reading in enumerate(readings)}
        owners = np.array([columns[sense.lemma, sense.pos] for sense in senses])
        present, owners = np.unique(owners, return_inverse=True)
        likely = np.maximum(likely[:, present], 1e-30)
        if scores.confidences is None:
            preferred = owners == likely.argmax(axis=1)[:, None]
            return replace(scores, preferred=preferred) if self.probe else scores
        totals = np.column_stack(
            [np.logaddexp.reduce(scores.values[:, owners == n], axis=1) for n in np.unique(owners)]
        )
        # How well its senses fit also tells *glasses* from *glass*, which the POS cannot. Without
        # a probe, that is all that the context says.
        weight = shipped_weights()["senses"]["fit"] if self.probe else 1
        close = likely * contenders(likely)
        shares = close * np.exp(weight * (totals - totals.max(axis=1, keepdims=True)))
        shares *= close.sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
        values = (np.log(np.where(close, shares, likely)) - totals)[:, owners] + scores.values
        return Scores(values, confidences=np.minimum(np.exp(values), 1))


def _is_known_multilingual(training: Training, space: Space) -> bool:
    senses = find_sense_space(training.session, space)
    return senses is not None and senses.crossing is not None


def contenders(likely: Floats) -> NDArray[np.bool_]:
    """Which readings of each use are likely enough for their senses to be compared."""
    close: NDArray[np.bool_] = likely >= CONTENDING * likely.max(axis=1, keepdims=True)
    return close


def _members(pos: str | None) -> list[bool]:
    """The probe's classes that a POS may show as."""
    classes: Mapping[str | None, Sequence[str]] = {None: CONTENT} | {p: [p] for p in CONTENT}
    return [name in classes.get(pos, ["other"]) for name in CLASSES]


def _log(shares: Floats) -> Floats:
    return np.log(np.maximum(shares, np.exp(_FLOOR)))
