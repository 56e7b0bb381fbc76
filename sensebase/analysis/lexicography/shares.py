"""A sense's share of some uses, worded the same in the terminal, in files and in the explorer."""

import math
from typing import NamedTuple

ABOUT_INTERVALS = (
    "Intervals are Wilson's, at 95%. They take the labels as right and the uses as independent, so "
    "they are too narrow for a period of few texts."
)
_Z = 1.959964


class Share(NamedTuple):
    """`n` of `total` uses have the sense, and `guessed` of those by a guess."""

    n: int
    total: int
    guessed: int = 0

    @property
    def interval(self) -> tuple[float, float]:
        centre = self.n + _Z**2 / 2
        reach = _Z * math.sqrt(self.n * (1 - self.n / self.total) + _Z**2 / 4)
        low, high = ((centre + sign * reach) / (self.total + _Z**2) for sign in (-1, 1))
        return low if self.n else 0, high if self.n < self.total else 1

    def __str__(self) -> str:
        """As "9 of 40 (23%, 12–38%), 3 guessed"."""
        share, low, high = map(_percent, (self.n / self.total, *self.interval))
        guessed = f", {self.guessed:,} guessed" if self.guessed else ""
        return f"{self.n:,} of {self.total:,} ({share}%, {low}–{high}%){guessed}"


def _percent(share: float) -> str:
    """Halves round up. Only none is 0, and only all is 100."""
    whole = math.floor(round(100 * share, 9) + 0.5)
    return "<1" if whole == 0 < share else ">99" if whole == 100 and share < 1 else str(whole)
