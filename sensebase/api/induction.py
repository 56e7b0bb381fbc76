"""Senses without an inventory: clusters, labels, and change between groups."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sensebase.api.base import Base
from sensebase.errors import InputError, check_count
from sensebase.messages import option
from sensebase.schema.layers import Layers, either
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.result import Result
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.store.writes import save_labels

_OUTCOMES = ("added", "changed", "unchanged", "retracted")
_RETRACTED = "An empty label retracts. To keep a token's label, leave its row out."


class Induction(Base):
    def induce(
        self,
        lemma: str | None = None,
        *,
        method: str | Sequence[str] | None = None,
        k: int | None = None,
        pos: str | None = None,
        save: str | None = None,
        examples: int = 3,
        min_uses: int | None = None,
        max_uses: int | None = None,
        transform: str | None = None,
        seed: int = 0,
        model: str | Sequence[str] | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: str | None = None,
        plot: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Cluster the uses of a lemma. Without one, score a method on every sense-tagged word.

        With a lemma there is a row per use (token_id, cluster, label, score, kwic, text), and the
        result shows as each cluster's size and most typical uses. Without, there is a row per
        method and POS, beside the baseline that puts all of a word's uses in one cluster.

        Args:
            method: "auto" (the default), "kmeans" or "dominant-sets". Without a lemma, several
                are compared on the same words.
            k: the number of clusters, which implies kmeans. By default the number of senses.
            pos: only uses of this Universal POS tag.
            save: the label set in which to save the lemma's clusters, as "bank#1", "bank#2".
            examples: how many typical uses to show for each cluster.
            min_uses, max_uses: score only words with so many uses; by default 20 or more.
            transform: "center", "standardize", "abtt" or "whiten", fitted on the selection.
            tokens: "targets" or "all". By default targets, if the selection has any.
            plot: an image file in which to draw the scores.
        """
        from sensebase.analysis.induction.clusters import cluster_lemma
        from sensebase.analysis.induction.methods import chosen_methods
        from sensebase.analysis.induction.scores import MIN_USES, evaluate
        from sensebase.analysis.transforms import check_transform
        from sensebase.analysis.uses import Scope
        from sensebase.output.figures import check_figure_path, plot_comparison

        for name, count in {
            option("k"): k,
            option("min_uses"): min_uses,
            option("max_uses"): max_uses,
        }.items():
            if count is not None:
                check_count(name, count)
        check_count("examples", examples)
        check_count("seed", seed, least=0)
        check_transform(transform)
        methods, session = chosen_methods(method, k), self._session()
        spaces = session.state.select_spaces(model, either(layer, layers))
        scope = Scope(Selection(corpus, where, labels), tokens, lemma, pos)

        if lemma is None:
            if save is not None:
                raise InputError("--save needs a lemma, as in: sensebase induce bank --save SET")
            path = None if plot is None else check_figure_path(plot)
            scores = evaluate(
                session,
                spaces,
                scope,
                methods,
                k=k,
                transform=transform,
                min_uses=min_uses or MIN_USES,
                max_uses=max_uses,
                seed=seed,
            )
            if path is not None:
                totals = scores.table.filter(pc.field("pos") == "ALL")
                measures = ("accuracy", "purity", "ari", "v_measure")
                plot_comparison(totals, measures, path, series="method")
            return scores

        if len(methods) > 1 or plot is not None or min_uses or max_uses:
            raise InputError(
                f"{option('plot')}, {option('min_uses')}, {option('max_uses')} and several "
                "methods are for scoring all words. Leave them out, or leave out the lemma "
                f"{lemma!r}."
            )
        if save is not None:
            checked_name("label set", save)
            if len(spaces) > 1:
                raise InputError(
                    f"{option('save')} needs one model and layer, and {len(spaces)} are given."
                )
        clusters = cluster_lemma(
            session,
            spaces,
            scope,
            methods[0],
            k=k,
            transform=transform,
            examples=examples,
            seed=seed,
            label_set=save,
        )
        if save is None:
            return clusters
        saved = self._label(
            session, save, clusters["token_id"], clusters["label"], clusters["score"]
        )
        replaced = f" Earlier labels replaced: {saved['changed']:,}." if saved["changed"] else ""
        return replace(clusters, notes=(*clusters.notes, f"Saved in the set {save}.{replaced}"))

    def label(
        self,
        data: object,
        *,
        save: str,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> Result:
        """Put labels on stored tokens, all or none. Returns how many were added, changed and so on.

        An empty label retracts a token's label. Tokens that `data` does not name keep theirs, and
        gold senses are never touched.

        Args:
            data: a table of token_id, label and perhaps score: a file, records, a DataFrame, an
                Arrow table, or the result of another call.
            save: the label set, which is made if it is new.
            columns: the table's own names for those columns, as in `{"label": "corrected"}`.
            encoding: of a text file that is not Unicode.
        """
        from sensebase.ingest.label_files import read_labels

        checked_name("label set", save)
        session = self._session()
        rows = read_labels(data, session.state, columns=columns, encoding=encoding)
        ids, labels, scores, _ = zip(*rows, strict=True)
        counts = self._label(session, save, ids, labels, scores)
        notes = (_RETRACTED,) if counts["retracted"] else ()
        return Result(pa.Table.from_pylist([{"label_set": save, **counts}]), notes)

    def change(
        self,
        lemma: str | None = None,
        *,
        by: str,
        measure: str = "apd",
        permutations: int = 999,
        min_uses: int = 5,
        examples: int = 2,
        pos: str | None = None,
        seed: int = 0,
        model: str | Sequence[str] | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: str | None = None,
    ) -> Result:
        """Rank words by how far their use differs between groups, or show one lemma's examples.

        Each word gets `apd`, the average cosine distance between uses of different groups, `prt`,
        the cosine distance between the groups' means, and `jsd`, the divergence of the shares of
        its senses, or of its clusters if it has none.

        Args:
            by: a key of `meta`, or corpus, source, dataset, document or language.
            measure: the one that is tested, and by whose excess over chance words are ranked.
            permutations: how often the groups are shuffled for the test.
            min_uses: a word is compared among the groups in which it has so many uses.
            examples: with a lemma, how many to show of each sense in each group.
            pos: only uses of this Universal POS tag.
            tokens: "targets" or "all". By default targets, if the selection has any.
        """
        from sensebase.analysis.change.ranking import change
        from sensebase.analysis.uses import Scope

        check_count("permutations", permutations)
        check_count("min_uses", min_uses)
        check_count("examples", examples)
        check_count("seed", seed, least=0)
        session = self._session()
        return change(
            session,
            session.state.select_spaces(model, either(layer, layers)),
            Scope(Selection(corpus, where, labels), tokens, lemma, pos),
            by,
            measure=measure,
            permutations=permutations,
            min_uses=min_uses,
            examples=examples,
            seed=seed,
        )

    def _label(
        self,
        session: Session,
        label_set: str,
        ids: Sequence[int],
        labels: Sequence[str | None],
        scores: Sequence[float | None],
    ) -> dict[str, int]:
        """Save labels, and count what that did to the set."""
        earlier = session.query(
            "SELECT token_id, label FROM labels SEMI JOIN given USING (token_id)"
            f" WHERE label_set = {literal(label_set)}",
            {"given": pa.table({"token_id": ids})},
        )
        before = dict(zip(earlier[0].to_pylist(), earlier[1].to_pylist(), strict=True))
        save_labels(self._log, label_set, ids, labels, scores)
        counts = Counter(map(_outcome, map(before.get, ids), labels))
        return {outcome: counts[outcome] for outcome in _OUTCOMES}


def _outcome(before: str | None, after: str | None) -> str:
    if before == after:
        return "unchanged"
    return "added" if before is None else "retracted" if after is None else "changed"
