"""Results with more rows than people want to read."""

from __future__ import annotations

from abc import ABC, abstractmethod

from sensebase.schema.result import Result


class Summarised(Result, ABC):
    """It shows as its `summary`, in a terminal or a notebook. Its data keeps every row."""

    @abstractmethod
    def summary(self) -> Result: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
