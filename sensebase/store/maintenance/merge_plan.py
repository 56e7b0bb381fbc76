"""Deciding all that a merge will take from another store, or refusing it. Nothing is written."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.errors import InputError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import checked_name
from sensebase.schema.tables import INVENTORY_TABLES, id_column
from sensebase.store.files.parquet import in_partition, read_file, read_ids
from sensebase.store.labels import NO_LABEL, Label, read_labels
from sensebase.store.log.entries import DataFile, Default, Model, Partition, Space, within
from sensebase.store.log.state import State
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.pairing import UNPAIRED, Pairing, metas_of
from sensebase.store.maintenance.shared_text import NameClashError, SharedText
from sensebase.store.maintenance.sharing import SharedView
from sensebase.store.maintenance.three_way import Outcome, merge_label, merge_value
from sensebase.store.sql.session import Session
from sensebase.store.writes import stored_ids, vectors_differ

Named = TypeVar("Named", Partition, Model, Default)
# A table without ids, such as an inventory's senses, and the partition that it has here.
NamedTable = tuple[Partition, pa.Table]

# So many of each file's shared tokens are compared, for vectors that have no fingerprint.
_COMPARED_VECTORS = 256


class MergePlan:
    """Partitions and ids are the other store's, unless said otherwise.

    Attributes:
        missing: for each partition of text or vectors, the ids of the rows to copy.
        labels: for each partition of labels, those to take.
        meta: the changes to this store's sentences, by their ids here.
        named_tables, outdated: inventories and sense spaces to add, and the files they replace.
        models: by their names here.
    """

    def __init__(
        self,
        ours: Session,
        theirs: Session,
        bases: Sequence[Base],
        rename: Mapping[str, str],
        *,
        take_theirs: bool,
    ) -> None:
        _check_renames(theirs.state, rename)
        self.ours, self.theirs, self._bases, self._take_theirs = ours, theirs, bases, take_theirs
        self._asked_rename = rename
        self.rename = {**_same_models(ours.state, theirs.state), **rename}
        self.notes: list[str] = []
        self.text = SharedText(ours, theirs, bases, self.rename)
        self._leave_out_dropped_text()
        self.text.number_from(ours.state.next_ids)
        self.text.refuse_repeats()

        partitions = theirs.state.partitions
        self.labels = {p: self._new_labels(p) for p in partitions if p.table == "labels"}
        self.meta = self._new_meta()
        self.named_tables: list[NamedTable] = []
        self.outdated: list[DataFile] = []
        self._plan_named_tables()
        self.missing = {
            partition: ids
            for partition in partitions
            if id_column(partition.table) and partition.table != "labels"
            if len(ids := self._missing_ids(partition))
        }
        self.models = {model.name: model for model in self._models_here()}
        self._note_text()

    def renamed(self, named: Named) -> Named:
        """A partition or an entry, with the names that it has here."""
        old = {field: getattr(named, field, "") for field in ("corpus", "model", "name")}
        new: dict[str, Any] = {k: self.rename[v] for k, v in old.items() if v in self.rename}
        return replace(named, **new)

    def _bases_of(self, partition: Partition) -> list[tuple[Base, Pairing]]:
        """What is brought in under a new name, or asked for again, has no past here."""
        if self._take_theirs and self.renamed(partition) not in self.ours.state.partitions:
            return []
        is_renamed = self._asked_rename.keys() & {partition.corpus, partition.model, partition.name}
        pairs = zip(self._bases, self.text.with_bases, strict=True)
        return [(base, pairing) for base, pairing in pairs if base.rename or not is_renamed]

    def _leave_out_dropped_text(self) -> None:
        """A sentence that was dropped here comes back only if a person labelled it there since."""
        text, state = self.text, self.theirs.state
        corpora = text.with_ours.rows["corpus"].to_numpy()
        is_dropped = np.zeros(len(corpora), bool)
        for corpus in state.corpora if self._bases and text.new_sentences else ():
            is_inside = corpora == self.rename.get(corpus, corpus)
            for base, pairing in self._bases_of(Partition("sentences", corpus)):
                is_dropped |= text.is_new & is_inside & pairing.is_paired & base.was_here
        if not is_dropped.any():
            return
        is_labelled = np.zeros(len(corpora), bool)
        for partition in (p for p in state.partitions if p.table == "labels"):
            labels = read_labels(self.theirs.root, state.partitions[partition])
            ids = np.fromiter(labels, np.int64)
            earlier = [labels for _, labels in self._base_labels(partition, ids)]
            is_new = [
                label.is_persons and all(old[place] != label for old in earlier)
                for place, label in enumerate(labels.values())
            ]
            is_labelled[text.with_ours.rows_of("token_id", ids[is_new])] = True
        text.is_new &= ~is_dropped | is_labelled
        if left_out := int((is_dropped & ~is_labelled).sum()):
            self.notes.append(
                f"Sentences that were dropped or replaced here, and stay out: {left_out:,}. "
                f"{option('replace', True)} brings back a whole corpus."
            )
        if returned := int((is_dropped & is_labelled).sum()):
            self.notes.append(
                f"Sentences that were dropped or replaced here, and come back since they have been "
                f"labelled there: {returned:,}."
            )

    def _base_labels(self, partition: Partition, ids: Ids) -> Iterator[tuple[Base, list[Label]]]:
        """Each base, with the label that it had on each of these tokens."""
        for base, pairing in self._bases_of(partition):
            there = pairing.twin_ids("token_id", ids)
            if base.tokens is not None:
                there[~within(there, base.tokens)] = UNPAIRED
            stored = read_labels(base.session.root, base.state.partitions.get(partition, []), there)
            yield base, [stored.get(token, NO_LABEL) for token in there.tolist()]

    def _new_labels(self, partition: Partition) -> dict[int, Label]:
        """A label that the other store lacks, and has not retracted, is never taken away."""
        theirs = read_labels(self.theirs.root, self.theirs.state.partitions[partition])
        ids, here = np.fromiter(theirs, np.int64), self.renamed(partition)
        ids_here = self.text.ids_here("token_id", ids)
        is_new = self.text.in_new_text("token_id", ids)
        ours = read_labels(self.ours.root, self.ours.state.partitions.get(here, []), ids_here)
        bases = list(self._base_labels(partition, ids))
        places: dict[Outcome, list[int]] = defaultdict(list)
        for place, label in enumerate(theirs.values()):
            token = int(ids_here[place])
            if token in ours:
                latest = [labels[place] for base, labels in bases if base.is_latest]
                places[merge_label(ours[token], label, latest)].append(place)
            elif token != UNPAIRED and label.name is not None:
                was_dropped = any(base.was_here and old[place] == label for base, old in bases)
                if is_new[place] or not was_dropped:
                    places[Outcome.TAKE].append(place)

        conflicts, rivals = places[Outcome.CONFLICT], places[Outcome.RIVAL_GUESS]
        if conflicts and not self._take_theirs:
            examples = [
                f"token {ids_here[place]} has {ours[ids_here[place]].name!r} here and "
                f"{theirs[ids[place]].name!r} there"
                for place in conflicts
            ]
            raise NameClashError(
                f"The two stores disagree on {len(conflicts):,} labels of {here.name}: "
                f"{abridged(examples, 5)}.",
                str(partition.name),
                replaceable=True,
            )
        winner = "the other store's" if self._take_theirs else "those that were here"
        taken = places[Outcome.TAKE] + (conflicts + rivals if self._take_theirs else [])
        retracted = [place for place in taken if theirs[ids[place]].name is None]
        remarks = [
            (retracted, "that were retracted there, and are taken off"),
            (conflicts, f"that both stores changed, and that are now {winner}"),
            (rivals, f"that both stores guessed anew, and that are now {winner}"),
            (places[Outcome.PROTECTED], "that a person gave here, and that stay despite a guess"),
        ]
        self.notes += (f"Labels of {here.name} {text}: {len(of):,}." for of, text in remarks if of)
        return {token: theirs[token] for token in ids[taken].tolist()}

    def _new_meta(self) -> dict[int, dict[str, str | None]]:
        pairing = self.text.with_ours
        shared = np.flatnonzero(pairing.is_paired)
        our_hashes = pairing.others["meta_hash"].to_numpy()[pairing.twin[shared]]
        differing = shared[our_hashes != pairing.rows["meta_hash"].to_numpy()[shared]]
        updates: dict[int, dict[str, str | None]] = defaultdict(dict)
        conflicts = 0
        for corpus in self.theirs.state.corpora if len(differing) else ():
            corpora = pairing.rows["corpus"].take(differing).to_numpy()
            rows = differing[corpora == self.rename.get(corpus, corpus)]
            bases = self._bases_of(Partition("sentences", corpus))
            for sentence, ours, theirs, *earlier in zip(
                pairing.sentence_ids[rows].tolist(),
                pairing.twin_metas(rows),
                metas_of(pairing.rows.take(rows)),
                *(with_base.twin_metas(rows) for base, with_base in bases if base.is_latest),
                strict=True,
            ):
                for key in ours.keys() | theirs.keys():
                    common = [meta.get(key) for meta in earlier]
                    outcome = merge_value(ours.get(key), theirs.get(key), common)
                    if outcome is Outcome.CONFLICT and not self._take_theirs:
                        raise NameClashError(
                            f"The two stores disagree on meta: sentence {sentence} has the {key} "
                            f"{ours.get(key)!r} here and {theirs.get(key)!r} there.",
                            corpus,
                            replaceable=True,
                        )
                    conflicts += outcome is Outcome.CONFLICT
                    if outcome is not Outcome.KEEP:
                        updates[sentence][key] = theirs.get(key)
        if updates:
            keys = sorted({key for changed in updates.values() for key in changed})
            self.notes.append(f"Sentences with new meta ({', '.join(keys)}): {len(updates):,}.")
        if conflicts:
            self.notes.append(f"Of those values, both stores had changed {conflicts:,}.")
        return updates

    def _plan_named_tables(self) -> None:
        """Inventories and sense spaces have no ids to merge by, so each is taken whole."""

        def read(session: Session, files: Sequence[DataFile]) -> list[NamedTable] | None:
            tables = []
            for file in files:
                here = file.partition if session is self.ours else self.renamed(file.partition)
                tables.append((here, in_partition(read_file(session.root, file), here)))
            return tables or None

        stored = _named_tables(self.ours.state)
        for key, files in _named_tables(self.theirs.state).items():
            here = self.renamed(key)
            old = stored.get(here, [])
            if [file.sha256 for file in files] == [file.sha256 for file in old]:
                continue
            theirs = read(self.theirs, files)
            common = [
                read(base.session, _named_tables(base.state).get(key, []))
                for base, _ in self._bases_of(key)
                if base.is_latest and (old or base.was_here)
            ]
            outcome = merge_value(read(self.ours, old), theirs, common)
            if outcome is Outcome.CONFLICT and old and not self._take_theirs:
                raise NameClashError(
                    f"The two stores have different {key.table} under the name "
                    f"{here.name or here.model}.",
                    key.name or key.model or "",
                    replaceable=True,
                )
            if outcome is not Outcome.KEEP:
                self.named_tables += theirs or []
                self.outdated += old

    def _missing_ids(self, partition: Partition) -> Ids:
        here, column = self.renamed(partition), id_column(partition.table) or ""
        if partition.model and self._were_dropped(partition):
            return np.empty(0, np.int64)
        ids = read_ids(self.theirs.root, self.theirs.state.partitions[partition])
        is_missing, ids_here = self.text.in_new_text(column, ids), self.text.ids_here(column, ids)
        shared = np.flatnonzero(~is_missing & (ids_here != UNPAIRED))
        if len(shared) and partition.table not in ("sentences", "tokens"):
            is_missing[shared] = ~self._are_stored(here, ids_here[shared])
        return np.sort(ids[is_missing])

    def _are_stored(self, here: Partition, ids: Ids) -> NDArray[np.bool_]:
        if here.space and here in self.ours.state.partitions:
            # This need not open a file that has every id in its range.
            return self.ours.vectors(here.space).has(ids)
        return np.isin(ids, stored_ids(self.ours.root, self.ours.state, here, ids.min(), ids.max()))

    def _were_dropped(self, partition: Partition) -> bool:
        """Whether these vectors were here, and are gone though the other store added none."""
        state, here = self.ours.state, self.renamed(partition)
        # A merge that was killed has promised vectors that it did not get to copy.
        is_promised = any(request.model == here.model for request in state.unfinished)
        if here in state.partitions or is_promised:
            return False
        rows = self.theirs.state.rows(partition)
        were_here = any(
            b.was_here and b.state.rows(partition) >= rows for b, _ in self._bases_of(partition)
        )
        note = (
            f"Vectors of {here.model} were dropped here, and stay out. {option('replace', True)} "
            "brings them back."
        )
        if were_here and partition.space and note not in self.notes:
            self.notes.append(note)
        return were_here

    def _models_here(self) -> Iterator[Model]:
        coming = {self.renamed(partition).model for partition in self.missing}
        coming |= {partition.model for partition, _ in self.named_tables}
        for model in self.theirs.state.models.values():
            new = self.renamed(model)
            if (old := self.ours.state.models.get(new.name)) is None:
                if new.name in coming:
                    yield new
                continue
            if new.name not in coming and any(
                base.state.models.get(model.name) == model for base in self._bases
            ):
                continue
            if old.fingerprint != new.fingerprint or old.dimension != new.dimension:
                difference = "other weights, another tokenizer or other options"
                if None in (old.fingerprint, new.fingerprint):
                    difference = "vectors from somewhere else"
                raise NameClashError(
                    f"{new.name} names two models: in {self.theirs.root} it has {difference}, and "
                    "the two must not be mixed.",
                    model.name,
                )
            if old.fingerprint is None:
                self._compare_vectors(model.name, new.name)
            yield replace(old, layers=max(old.layers, new.layers))

    def _compare_vectors(self, their_name: str, name: str) -> None:
        """Vectors that were computed elsewhere are known only by their values."""
        compared = 0
        for space, files in self.theirs.state.spaces.items():
            if space.model != their_name or space.pooling:
                continue
            stored = self.ours.vectors(Space(name, space.layer))
            for file in files:
                ids = read_ids(self.theirs.root, [file])
                ids = ids[stored.has(self.text.ids_here("token_id", ids))][:_COMPARED_VECTORS]
                here, compared = self.text.ids_here("token_id", ids), compared + len(ids)
                if vectors_differ(stored.take(here), self.theirs.vectors(space).take(ids)).any():
                    raise NameClashError(
                        f"{name} names two models: in {self.theirs.root} it has other vectors for "
                        "the same words, and the two must not be mixed.",
                        their_name,
                    )
        if not compared:
            self.notes.append(
                f"The vectors of {name} were computed elsewhere, and the stores share none of "
                "them, so nothing shows that they are of one model. They were taken to be."
            )

    def _note_text(self) -> None:
        if shared := int(self.text.with_ours.is_paired.sum()):
            self.notes.insert(0, f"{shared:,} sentences were in both stores.")
        if repeated := self.text.repeated_texts():
            self.notes.append(
                f"{repeated:,} of the new sentences read like one that was here, but are annotated "
                "differently or occur more often. Both are kept."
            )
        if differing := self.text.other_parses():
            self.notes.append(
                f"{differing:,} shared words are parsed differently in {self.theirs.root}, and "
                f"keep the syntax that they have here. To have both, merge with {option('rename')}."
            )


def _check_renames(state: State, rename: Mapping[str, str]) -> None:
    kinds = {"corpus": list(state.corpora), "model": list(state.models)}
    kinds |= {"label set": state.names("labels"), "inventory": state.names("senses")}
    for old in rename.keys() - {*state.corpora, *state.models, *(p.name for p in state.partitions)}:
        raise InputError(f"The other store has nothing named {old!r}. Check {option('rename')}.")
    for kind, names in kinds.items():
        if len({checked_name(kind, rename.get(name, name)) for name in names}) < len(names):
            raise InputError(f"{option('rename')} gives one {kind} the name of another.")


def _same_models(ours: State, theirs: State) -> dict[str, str]:
    """A model that is named by its path has another name in an extract, and is still one model."""
    return {
        their_name: name
        for path, shared in (SharedView(ours).model_names | SharedView(theirs).model_names).items()
        for their_name, name in ((shared, path), (path, shared))
        if name in ours.models and their_name in theirs.models and their_name not in ours.models
        if ours.models[name].fingerprint == theirs.models[their_name].fingerprint
    }


def _named_tables(state: State) -> dict[Partition, list[DataFile]]:
    """An inventory's tables go together, under the partition of its senses."""
    groups = defaultdict(list)
    for file in sorted(state.files, key=lambda file: file.partition.table):
        if id_column(table := file.partition.table) is None:
            key = replace(file.partition, table="senses" if table in INVENTORY_TABLES else table)
            groups[key].append(file)
    return groups
