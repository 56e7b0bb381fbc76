"""Examples of a sense: those that are typical and read well, and its first and last attested."""

import re
from typing import Any, NamedTuple

import numpy as np
import sentencex

from sensebase.analysis.citations import Citation, by_date, cite
from sensebase.analysis.induction.words import LINE, about_tokens
from sensebase.schema.arrays import Floats, Ids, Mask, Matrix, unit_rows
from sensebase.schema.passages import whole_words
from sensebase.schema.views import LEMMA
from sensebase.store.sql.session import Session

_CANDIDATES = 300
_SHORTEST, _LONGEST = 8, 25
# Two examples that share this much of their words say the same.
_SAME_WORDS = 0.6
# What the surest guess counts for, beside one that a person has labelled.
_GUESS = 0.7
# A guess with a lower score is more likely wrong than right.
LIKELY = 0.5
# The most characters that are quoted on each side of the word.
_QUOTED = 160

_OPENS = re.compile(r"""["'“„‘«»¿¡「『]*(\w)""")
_CLOSES = re.compile(r"""(?<!\.\.)(?<!\. )[.!?。！？؟۔।։።]["'”“’»«」』]*$""")
_CLUTTER = re.compile(r"[\d@#*_|<>{}\[\]()/\\=+~^;]|--|\.\.\.|…|\b[A-Z]{3,}")
# In these scripts a word is about two characters, and no space marks it.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\w+")


class Example(NamedTuple):
    """`start` and `end` are the word's place in `text`. Its sense may be `guessed`."""

    token_id: int
    text: str
    start: int
    end: int
    citation: Citation
    guessed: bool

    @property
    def marked(self) -> str:
        return bracketed(self.text, self.start, self.end)

    @property
    def source(self) -> str:
        return f"{self.citation} (guessed)" if self.guessed else str(self.citation)


def bracketed(text: str, start: int, end: int) -> str:
    """As `lookup` reads a sentence: with brackets round one word, and its own escaped."""
    parts = text[:start], text[start:end], text[end:]
    return "{}[{}]{}".format(*(re.sub(r"[\[\]]", r"\\\g<0>", part) for part in parts))


def readability(text: str) -> float:
    """1 for a whole, clean sentence of 8 to 25 words, and less for each thing that it lacks."""
    opening, words = _OPENS.match(text), len(_WORD.findall(text))
    is_whole = opening is not None and not opening[1].islower() and _CLOSES.search(text)
    is_paired = len(re.findall('["“”„«»]', text)) % 2 == 0
    length = min(words / _SHORTEST, 1, _LONGEST / max(words, 1)) ** 2
    clean = 0.6 ** len(_CLUTTER.findall(text))
    return length * clean * (1 if is_whole else 0.1) * (1 if is_paired else 0.5)


def clearest_first(units: Matrix, groups: Ids) -> list[Ids]:
    """Each group's rows, by how much nearer they are to its mean than to any other group's.

    Where two senses are close, a wrong guess can lie near the middle of the one it was put in.
    """
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    cosines = units @ unit_rows(np.array([units[rows].sum(axis=0) for rows in members])).T
    ranked = []
    for group, rows in enumerate(members):
        rival = np.delete(cosines[rows], group, axis=1).max(axis=1, initial=-1)
        ranked.append(rows[np.argsort(rival - cosines[rows, group], kind="stable")])
    return ranked


def good_examples(
    session: Session, ids: Ids, units: Matrix, groups: Ids, scores: Floats, count: int
) -> list[list[Example]]:
    """For each group, counted from 0, the best first. A use in group -1 is never one."""
    ranked, guessed = clearest_first(units, groups), ~np.isnan(scores)
    trust = np.where(guessed, _GUESS * scores.clip(0.01, 1), 1)
    rows = np.concatenate([members[:_CANDIDATES] for members in ranked])
    examples = dict(zip(rows, _examples(session, ids[rows], guessed[rows]), strict=True))
    chosen = []
    for members in ranked:
        candidates = [examples[row] for row in members[:_CANDIDATES]]
        # The clearest use counts in full, and the least clear for a fifth.
        merits = [
            readability(example.text) * (1 - 0.8 * rank / len(members)) * trust[members[rank]]
            for rank, example in enumerate(candidates)
        ]
        order = np.argsort(-np.array(merits), kind="stable")
        chosen.append(_distinct([candidates[place] for place in order], count))
    return chosen


def attestations(
    session: Session, ids: Ids, groups: Ids, scores: Floats
) -> list[dict[str, Example]]:
    """Each group's `first` and `last` dated use. `scores` is NaN where a label is no guess.

    One wrong guess can antedate a sense by a century. So an unlikely one never counts, and where
    a guess lies beyond the date of the `first labelled` or `last labelled` use, that is given too.
    """
    citations, guessed = cite(session, ids), ~np.isnan(scores)
    dated = [row for row in by_date(citations) if not scores[row] < LIKELY]
    ends: list[dict[str, int]] = [{} for _ in range(groups.max() + 1)]
    for group, attested in enumerate(ends):
        members = [row for row in dated if groups[row] == group]
        for end, inward in (("first", members), ("last", members[::-1])) if members else ():
            labelled = next((row for row in inward if not guessed[row]), inward[0])
            if citations[labelled].date == citations[inward[0]].date:
                attested[end] = labelled
            else:
                attested |= {end: inward[0], f"{end} labelled": labelled}
        if members and attested["last"] == attested["first"]:
            del attested["last"]
    rows = np.array([row for group in ends for row in group.values()], np.int64)
    examples = dict(zip(rows, _examples(session, ids[rows], guessed[rows]), strict=True))
    return [{end: examples[row] for end, row in group.items()} for group in ends]


def _distinct(examples: list[Example], count: int) -> list[Example]:
    kept: dict[Example, set[str]] = {}
    for example in examples:
        words = set(_WORD.findall(example.text.lower()))
        if all(len(words & other) < _SAME_WORDS * len(words | other) for other in kept.values()):
            kept[example] = words
        if len(kept) == count:
            break
    return list(kept)


def _examples(session: Session, ids: Ids, guessed: Mask) -> list[Example]:
    uses = zip(passages_of(session, ids), cite(session, ids), guessed.tolist(), strict=True)
    return [Example(use["token_id"], *_quoted(use), source, guess) for use, source, guess in uses]


def passages_of(session: Session, ids: Ids) -> list[dict[str, Any]]:
    """For each token, in order: the stored `text`, and its `start` and `end` there."""
    place = f'token_id, {LINE} AS text, char_start AS start, char_end AS "end"'
    wanted = f"{place}, {LEMMA} AS lemma, sense_pos(pos) AS pos, language"
    rows: list[dict[str, Any]] = about_tokens(session, ids, wanted).to_pylist()
    return rows


def _quoted(use: dict[str, Any]) -> tuple[str, int, int]:
    """The word's sentence, and its place there. A concordance line or a passage may hold more."""
    text, start, end = use["text"], use["start"], use["end"]
    left, right, cursor = 0, len(text), 0
    for piece in filter(None, map(str.strip, sentencex.segment(use["language"] or "en", text))):
        if (opening := text.find(piece, cursor)) < 0:
            break
        cursor = opening + len(piece)
        if opening <= start and end <= cursor:
            left, right = opening, cursor
    before, after = (re.sub(r"\s+", " ", side) for side in (text[left:start], text[end:right]))
    before, after = context(before, after, _QUOTED)
    return before + text[start:end] + after, len(before), len(before) + end - start


def context(before: str, after: str, width: int) -> tuple[str, str]:
    """The two sides of a word, each cut to the whole words in so many characters."""
    return (
        before if len(before) <= width else whole_words("…" + before[-width:]),
        after if len(after) <= width else whole_words(after[:width] + "…"),
    )
