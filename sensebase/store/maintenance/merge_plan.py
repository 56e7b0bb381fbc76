"""Deciding all that a merge will take from another store, or refusing it. Nothing is written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, grouped
from sensebase.schema.quoting import checked_name
from sensebase.store.files.parquet import in_partition, read_file, read_ids
from sensebase.store.labels import NO_LABEL, Label, Labels, read_labels
from sensebase.store.log.entries import DataFile, Model, Partition, Space, within
from sensebase.store.log.state import State
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.pairing import UNPAIRED, Pairing, metas_of
from sensebase.store.maintenance.shared_text import NameClashError, SharedText
from sensebase.store.maintenance.sharing import Named, renamed, shared_model_names
from sensebase.store.sql.session import Session
from sensebase.store.writes import stored_ids, vectors_differ

# So many of each file's shared tokens are compared, for vectors that have no fingerprint.
_COMPARED_VECTORS = 256


class Outcome(Enum):
    KEEP = auto()
    TAKE = auto()
    CONFLICT = auto()


def merge_value(ours: object, theirs: object, bases: Sequence[object]) -> Outcome:
    """None is the lack of a value. With no common version, all that a side has is its change."""
    bases = bases or [None]
    if ours == theirs or all(base == theirs for base in bases):
        return Outcome.KEEP
    return Outcome.TAKE if all(base == ours for base in bases) else Outcome.CONFLICT


def merge_label(ours: Label, theirs: Label, bases: Sequence[Label], take_theirs: bool) -> Outcome:
    """As `merge_value`, but what a person did outranks any guess, and guesses never conflict."""
    outcome = merge_value(ours, theirs, bases)
    if outcome is Outcome.KEEP or (theirs.is_guess and ours.is_persons):
        return Outcome.KEEP
    if outcome is Outcome.CONFLICT and theirs.is_guess:
        return Outcome.TAKE if ours.is_guess and take_theirs else Outcome.KEEP
    return Outcome.TAKE if ours.is_guess else outcome


class MergePlan:
    """Partitions and ids are the other store's, unless said otherwise.

    Attributes:
        missing: for each partition of text or vectors, the ids of the rows to copy.
        labels: for each partition of labels, those to take.
        meta: the changes to this store's sentences, by their ids here.
        named_tables, outdated: inventories and sense spaces to add, by their partitions here, and
            the files that they replace.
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
        self.ours, self.theirs, self._take_theirs = ours, theirs, take_theirs
        self.rename, self._model_names = rename, _same_models(ours.state, theirs.state)
        self._model_names |= rename
        self.text = SharedText(ours, theirs, bases, rename)
        shared = self.text.is_paired.sum()
        self.notes = [f"{shared:,} sentences were in both stores."] if shared else []

        partitions = theirs.state.partitions
        labels = {p: read_labels(theirs.root, partitions[p]) for p in partitions if p.is_labels}
        earlier = {p: self._base_labels(p, np.fromiter(labels[p], np.int64)) for p in labels}
        self._leave_out_dropped_text(
            token
            for partition in labels
            for token, label in labels[partition].items()
            if label.is_persons
            and all(label != old.get(token) for old in earlier[partition].values())
        )
        self.text.refuse_repeats()
        self.labels = {p: self._new_labels(p, labels[p], earlier[p]) for p in labels}
        self.meta: dict[int, dict[str, str | None]] = defaultdict(dict)
        self._plan_meta()
        self.named_tables: dict[Partition, pa.Table] = {}
        self.outdated: list[DataFile] = []
        self._plan_named_tables()
        self.missing = {
            partition: ids
            for partition in partitions
            if partition.id_column and not partition.is_labels and not self._were_dropped(partition)
            if len(ids := self._missing_ids(partition))
        }
        self.models = {model.name: model for model in self._models_here()}
        self.notes += self.text.notes()

    def here(self, named: Named) -> Named:
        """A partition or an entry, with the names that it has here."""
        return renamed(named, self._model_names, self.rename)

    def _bases_of(self, partition: Partition) -> dict[Base, Pairing]:
        """What is brought in under a new name, or asked for again, has no past here."""
        if self._take_theirs and self.here(partition) not in self.ours.state.partitions:
            return {}
        is_renamed = renamed(partition, self.rename, self.rename) != partition
        pairings = self.text.with_bases
        return {base: pairings[base] for base in pairings if base.rename or not is_renamed}

    def _note(self, what: str, count: int) -> None:
        if count:
            self.notes.append(f"{what}: {count:,}.")

    def _settle(self, conflicts: Sequence[str], what: str, name: str | None) -> None:
        """Refuse what both stores changed, unless the other's version is to be taken."""
        if conflicts and not self._take_theirs:
            text = f"The two stores disagree on {len(conflicts):,} {what}: {abridged(conflicts, 5)}"
            raise NameClashError(f"{text}.", str(name), replaceable=True)
        self._note(f"Disputed {what} that are now the other store's", len(conflicts))

    def _leave_out_dropped_text(self, newly_labelled: Iterable[int]) -> None:
        """A sentence that was dropped here comes back only if a person labelled it there since."""
        text = self.text
        is_dropped, is_labelled = np.zeros((2, len(text.rows)), bool)
        for corpus in self.theirs.state.corpora:
            for base, pairing in self._bases_of(Partition("sentences", corpus)).items():
                is_dropped |= text.in_corpus(corpus) & pairing.is_paired & base.was_here
        is_dropped &= text.is_new
        is_labelled[text.rows_of("token_id", np.fromiter(newly_labelled, np.int64))] = True
        text.is_new &= ~is_dropped | is_labelled
        dropped = "Sentences that were dropped or replaced here, and"
        unless = f"unless {option('replace', True)} brings back their whole corpus"
        self._note(f"{dropped} stay out {unless}", (is_dropped & ~is_labelled).sum())
        self._note(f"{dropped} come back with new labels", (is_dropped & is_labelled).sum())

    def _base_labels(self, partition: Partition, ids: Ids) -> dict[Base, Labels]:
        """The labels that each base had on these tokens."""
        labels = {}
        for base, pairing in self._bases_of(partition).items():
            twins = pairing.twin_ids("token_id", ids)
            if base.tokens is not None:
                twins[~within(twins, base.tokens)] = UNPAIRED
            labels[base] = _labels_of_twins(base.session, partition, ids, twins)
        return labels

    def _new_labels(
        self, partition: Partition, theirs: Labels, earlier: Mapping[Base, Labels]
    ) -> Labels:
        """A label that the other store lacks, and has not retracted, is never taken away."""
        ids, here = np.fromiter(theirs, np.int64), self.here(partition)
        twins = self.text.twin_ids("token_id", ids)
        ours = _labels_of_twins(self.ours, here, ids, twins)
        are_new = self.text.is_new[self.text.rows_of("token_id", ids)]
        taken, conflicts = {}, []
        for (token, label), twin, is_new in zip(theirs.items(), twins, are_new, strict=True):
            common = {base: labels.get(token, NO_LABEL) for base, labels in earlier.items()}
            if (our := ours.get(token)) is None:
                was_dropped = any(base.was_here and old == label for base, old in common.items())
                if label.name and (is_new or (twin != UNPAIRED and not was_dropped)):
                    taken[token] = label
                continue
            latest = [old for base, old in common.items() if base.is_latest]
            outcome = merge_label(our, label, latest, self._take_theirs)
            if outcome is Outcome.CONFLICT:
                conflicts.append(f"token {twin} has {our.name!r} here and {label.name!r} there")
            if outcome is not Outcome.KEEP:
                taken[token] = label
        self._settle(conflicts, f"labels of {here.name}", partition.name)
        retracted = sum(label.name is None for label in taken.values())
        self._note(f"Labels of {here.name} that were retracted there, and are taken off", retracted)
        return taken

    def _plan_meta(self) -> None:
        text = self.text
        our_hashes = np.append(text.others["meta_hash"].to_numpy(), np.uint64(0))[text.twin]
        differs = text.is_paired & (our_hashes != text.rows["meta_hash"].to_numpy())
        for corpus in self.theirs.state.corpora:
            rows, conflicts = np.flatnonzero(differs & text.in_corpus(corpus)), []
            bases = self._bases_of(Partition("sentences", corpus))
            for sentence, ours, theirs, *earlier in zip(
                text.sentence_ids[rows].tolist(),
                text.twin_metas(rows),
                metas_of(text.rows.take(rows)),
                *(pairing.twin_metas(rows) for base, pairing in bases.items() if base.is_latest),
                strict=True,
            ):
                for key in ours.keys() | theirs.keys():
                    old, new = ours.get(key), theirs.get(key)
                    outcome = merge_value(old, new, [meta.get(key) for meta in earlier])
                    if outcome is Outcome.CONFLICT:
                        what = f"sentence {sentence} has the {key} {old!r} here and {new!r} there"
                        conflicts.append(what)
                    if outcome is not Outcome.KEEP:
                        self.meta[sentence][key] = new
            self._settle(conflicts, "values of meta", corpus)
        keys = sorted({key for changed in self.meta.values() for key in changed})
        self._note(f"Sentences with new meta ({', '.join(keys)})", len(self.meta))

    def _plan_named_tables(self) -> None:
        """Inventories and sense spaces have no ids to merge by, so each is taken whole."""

        def read(session: Session, key: Partition) -> dict[Partition, pa.Table] | None:
            tables = {}
            for file in _named_files(session.state).get(key, []):
                here = replace(self.here(their_key), table=file.partition.table)
                tables[here] = in_partition(read_file(session.root, file), here)
            return tables or None

        for their_key, files in _named_files(self.theirs.state).items():
            key = self.here(their_key)
            old = _named_files(self.ours.state).get(key, [])
            if {file.sha256 for file in files} == {file.sha256 for file in old}:
                continue
            bases = [b for b in self._bases_of(their_key) if b.is_latest and (old or b.was_here)]
            common = [read(base.session, their_key) for base in bases]
            theirs = read(self.theirs, their_key)
            outcome = merge_value(read(self.ours, key), theirs, common)
            if outcome is Outcome.CONFLICT and old:
                what = f"they have different {key.table} under the name {key.name or key.model}"
                self._settle([what], "tables", their_key.name or their_key.model)
            if outcome is not Outcome.KEEP:
                self.named_tables |= theirs or {}
                self.outdated += old

    def _missing_ids(self, partition: Partition) -> Ids:
        ids = np.sort(read_ids(self.theirs.root, self.theirs.state.partitions[partition]))
        is_missing = self.text.is_new[self.text.rows_of(partition.id_column, ids)]
        twins = self.text.twin_ids(partition.id_column, ids)
        if len(shared := twins[twins != UNPAIRED]):
            root, here = self.ours.root, self.here(partition)
            stored = stored_ids(root, self.ours.state, here, shared.min(), shared.max())
            is_missing[twins != UNPAIRED] = ~np.isin(shared, stored)
        missing: Ids = ids[is_missing]
        return missing

    def _were_dropped(self, partition: Partition) -> bool:
        """Whether these are vectors that were here, and are gone though the other added none."""
        state, here = self.ours.state, self.here(partition)
        # A merge that was killed has promised vectors that it did not get to copy.
        is_promised = any(request.model == here.model for request in state.unfinished)
        if not here.model or here in state.partitions or is_promised:
            return False
        had = [base.state.rows(partition) for base in self._bases_of(partition) if base.was_here]
        if were_here := max(had, default=0) >= self.theirs.state.rows(partition):
            self.notes.append(
                f"Vectors of {here.model} were dropped here, and stay out. "
                f"{option('replace', True)} brings them back."
            )
        return were_here

    def _models_here(self) -> Iterator[Model]:
        coming = {p.model for p in (*map(self.here, self.missing), *self.named_tables)}
        for model in self.theirs.state.models.values():
            new = self.here(model)
            old = self.ours.state.models.get(new.name)
            was_common = any(b.state.models.get(model.name) == model for b in self.text.with_bases)
            if new.name not in coming and (old is None or was_common):
                continue
            if old and not self._is_one_model(old, model):
                raise NameClashError(
                    f"{new.name} names two models: in {self.theirs.root} it has other weights, "
                    "options or vectors, and the two must not be mixed.",
                    model.name,
                )
            yield replace(old, layers=max(old.layers, new.layers)) if old else new

    def _is_one_model(self, ours: Model, theirs: Model) -> bool:
        """Vectors from elsewhere have no fingerprint, and are known only by their values."""
        if (ours.fingerprint, ours.dimension) != (theirs.fingerprint, theirs.dimension):
            return False
        if ours.fingerprint:
            return True
        compared = 0
        for file in self.theirs.state.table_files("embeddings"):
            if (space := file.partition.space) and space.model == theirs.name:
                stored = self.ours.vectors(Space(ours.name, space.layer))
                ids = read_ids(self.theirs.root, [file])
                ids = ids[stored.has(self.text.twin_ids("token_id", ids))][:_COMPARED_VECTORS]
                twins, compared = self.text.twin_ids("token_id", ids), compared + len(ids)
                if vectors_differ(stored.take(twins), self.theirs.vectors(space).take(ids)).any():
                    return False
        if not compared:
            self.notes.append(
                f"The vectors of {ours.name} were computed elsewhere, and the stores share none of "
                "them, so nothing shows that they are of one model. They were taken to be."
            )
        return True


def _labels_of_twins(session: Session, partition: Partition, ids: Ids, twins: Ids) -> Labels:
    """By `ids`, the labels that their twins have in a store."""
    stored = read_labels(session.root, session.state.partitions.get(partition, []), twins)
    pairs = zip(ids.tolist(), twins.tolist(), strict=True)
    return {token: stored[twin] for token, twin in pairs if twin in stored}


def _check_renames(state: State, rename: Mapping[str, str]) -> None:
    kinds = {"corpus": list(state.corpora), "model": list(state.models)}
    kinds |= {"label set": state.names("labels"), "inventory": state.names("senses")}
    for old in set(rename).difference(*kinds.values()):
        raise InputError(f"The other store has nothing named {old!r}. Check {option('rename')}.")
    for kind, names in kinds.items():
        if len({checked_name(kind, rename.get(name, name)) for name in names}) < len(names):
            raise InputError(f"{option('rename')} gives one {kind} the name of another.")


def _same_models(ours: State, theirs: State) -> dict[str, str]:
    """A model that is named by its path has another name in an extract, and is still one model."""
    return {
        their_name: name
        for path, shared in (shared_model_names(ours) | shared_model_names(theirs)).items()
        for their_name, name in ((shared, path), (path, shared))
        if name in ours.models and their_name in theirs.models and their_name not in ours.models
        if ours.models[name].fingerprint == theirs.models[their_name].fingerprint
    }


def _named_files(state: State) -> dict[Partition, list[DataFile]]:
    """An inventory's tables go together, under the partition of its senses."""
    keys = {p: Partition("senses", name=p.name) if p.name else p for p in state.partitions}
    return grouped(state.files, lambda f: None if f.partition.id_column else keys[f.partition])
