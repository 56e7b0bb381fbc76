"""The shape of a vector space, in figures and pictures."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sensebase.api.base import Base
from sensebase.api.defaults import PLOTTED_USES
from sensebase.schema.layers import Layers, either
from sensebase.schema.result import Result
from sensebase.store.sql.selection import Selection

if TYPE_CHECKING:
    from sensebase.analysis.sense_map import SenseMap


class Geometry(Base):
    def geometry(
        self,
        *,
        by: str | None = None,
        model: str | Sequence[str] | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: str | None = None,
        transform: str | None = None,
        plot: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Norms, anisotropy, explained variance, and the similarity within and between senses.

        A row per model and layer, on the tokens they share. A measure that is not defined is
        null. docs/geometry.md defines each.

        Args:
            by: "lemma", "sense" or "dimension", for a row about each.
            where: only tokens that meet this SQL condition.
            labels: a label set to use in place of the gold senses.
            tokens: "targets" or "all". By default the targets, if the selection has any.
            transform: "center", "standardize", "abtt" or "whiten", fitted on the same tokens.
            plot: a .png, .pdf or .svg file to draw the comparison in.
        """
        from sensebase.analysis.geometry.tables import geometry

        session = self._session()
        return geometry(
            session,
            session.state.select_spaces(model, either(layer, layers)),
            Selection(corpus, where, labels),
            tokens=tokens,
            by=by,
            transform=transform,
            plot=plot,
        )

    def plot(
        self,
        lemma: str,
        *,
        out: str | os.PathLike[str] | None = None,
        method: str = "tsne",
        pos: str | None = None,
        model: str | Sequence[str] | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: str | None = None,
        transform: str | None = None,
        limit: int = PLOTTED_USES,
        seed: int = 0,
    ) -> SenseMap:
        """Draw the uses of a lemma, coloured by sense, in a panel per model and layer.

        The result has a row per point and the matplotlib `figure`; a notebook shows the picture.

        Args:
            out: a .png, .pdf or .svg file to write.
            method: "tsne" or "pca".
            pos: only uses with this Universal POS tag.
            labels: a label set to colour by, in place of the gold senses.
            tokens: "targets" or "all". By default the targets, if the lemma has any.
            transform: as for `geometry`; fitted on the selected tokens of every lemma.
            limit: draw a random sample of this size if there are more uses.
            seed: fixes that sample and t-SNE's start.
        """
        from sensebase.analysis.sense_map import sense_map

        session = self._session()
        return sense_map(
            session,
            session.state.select_spaces(model, either(layer, layers)),
            Selection(corpus, where, labels),
            lemma,
            pos=pos,
            tokens=tokens,
            method=method,
            transform=transform,
            limit=limit,
            seed=seed,
            out=out,
        )
