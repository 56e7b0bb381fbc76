"""A store at one version of its log, and the names that users give to its parts."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.arrays import grouped
from sensebase.schema.layers import MIXED_LAYERS, Layer, Layers, Mix, format_layers, parse_layers
from sensebase.store.log.entries import (
    FORGET,
    Change,
    DataFile,
    Default,
    Entry,
    Model,
    NextIds,
    Partition,
    Ranges,
    Request,
    Space,
    StoredSource,
)
from sensebase.store.log.pinned import PINNED
from sensebase.store.log.serialization import seal

T = TypeVar("T")


class _Models(dict[str, Model]):
    """The stored models. A mix of one's layers can be looked up, and is never listed."""

    def __missing__(self, name: str) -> Model:
        if (mix := Mix.named(name)) is None:
            raise KeyError(name)
        model = self[known("model", mix.model, self)]
        return replace(
            model,
            name=name,
            dimension=model.dimension * (len(mix.layers) if mix.kind == "concat" else 1),
            # What was fitted on or cached from one of its layers does not hold for the mix.
            revision=None,
            fingerprint=model.fingerprint and str(mix._replace(model=model.fingerprint)),
        )


@dataclass(frozen=True, eq=False)
class State:
    """The entries that the commits up to `version` add up to, by their kinds and keys.

    Attributes:
        last: the commit of that version.
        deleted: the vector files of an old state's spaces that can no longer be read whole.
    """

    version: int = 0
    last: Change | None = None
    entries: Mapping[tuple[type, Hashable], Entry] = field(default_factory=dict)
    deleted: Sequence[DataFile] = ()

    def after(self, changes: Sequence[Change]) -> State:
        if not changes:
            return self
        entries = dict(self.entries)
        for change in changes:
            if change.operation == FORGET:
                entries.clear()
            for entry in change.remove:
                entries.pop((type(entry), entry.key), None)
            entries |= {(type(entry), entry.key): entry for entry in change.put}
        return State(self.version + len(changes), changes[-1], entries)

    def edited(self, put: Sequence[Entry] = (), remove: Sequence[Entry] = ()) -> State:
        """With other entries, though no commit has been made."""
        return replace(self, entries=self.after([Change("edit", put, remove)]).entries)

    def change_to(self, other: State, operation: str) -> Change:
        """The commit that would turn this state into another."""
        put = [new for key, new in other.entries.items() if _differ(self.entries.get(key), new)]
        remove = [old for key, old in self.entries.items() if key not in other.entries]
        return Change(operation, put, remove)

    def is_same(self, other: State) -> bool:
        difference = self.change_to(other, "compare")
        return not difference.put and not difference.remove

    def holds(self, entry: Entry) -> bool:
        return (type(entry), entry.key) in self.entries

    def of_kind(self, kind: type[T]) -> list[T]:
        return [entry for entry in self.entries.values() if isinstance(entry, kind)]

    @cached_property
    def files(self) -> list[DataFile]:
        return self.of_kind(DataFile)

    @cached_property
    def partitions(self) -> dict[Partition, list[DataFile]]:
        return grouped(self.files, lambda file: file.partition)

    @cached_property
    def spaces(self) -> dict[Space, list[DataFile]]:
        files = (file for files in self.partitions.values() for file in files)
        return grouped(files, lambda file: file.partition.space)

    @cached_property
    def sources(self) -> list[StoredSource]:
        return self.of_kind(StoredSource)

    @cached_property
    def corpora(self) -> dict[str, list[StoredSource]]:
        return grouped(self.sources, lambda source: source.corpus)

    @property
    def tagged_corpora(self) -> list[str]:
        return [name for name, sources in self.corpora.items() if any(s.tagged for s in sources)]

    @cached_property
    def models(self) -> dict[str, Model]:
        return _Models((model.name, model) for model in self.of_kind(Model))

    @cached_property
    def requests(self) -> list[Request]:
        return self.of_kind(Request)

    @property
    def unfinished(self) -> list[Request]:
        """The open requests. One for lost vectors is met once as many rows are stored again."""
        return [r for r in self.requests if r.rows is None or self._stored_rows(r) < r.rows]

    def _stored_rows(self, request: Request) -> int:
        space = Space(request.model, request.layers[0], next(iter(request.pools), None))
        return self.rows(Partition(space.table, request.corpus, *space))

    def rows(self, partition: Partition) -> int:
        return sum(file.rows for file in self.partitions.get(partition, []))

    @cached_property
    def default(self) -> Default | None:
        return next(iter(self.of_kind(Default)), None)

    @cached_property
    def next_ids(self) -> NextIds:
        return next(iter(self.of_kind(NextIds)), NextIds())

    @property
    def free_ids(self) -> NextIds:
        """As `next_ids`, unless damage has left live text beyond those."""
        sentences = (stop for source in self.sources for _, stop in source.sentences)
        tokens = (stop for _, stop in self.token_ranges)
        return NextIds(
            max([self.next_ids.sentence, *sentences]), max([self.next_ids.token, *tokens])
        )

    def id_ranges(self, corpus: str | None, column: str | None) -> Ranges:
        """The live `token_id`s or `sentence_id`s of a corpus."""
        sources = self.corpora.get(corpus or "", [])
        return [ids for s in sources for ids in (s.tokens if column == "token_id" else s.sentences)]

    @property
    def token_ranges(self) -> Ranges:
        """The live `token_id`s of every corpus."""
        return [ids for source in self.sources for ids in source.tokens]

    def table_files(self, table: str) -> list[DataFile]:
        partitions = (partition for partition in self.partitions if partition.table == table)
        return [file for partition in partitions for file in self.partitions[partition]]

    def label_files(self, label_set: str) -> list[DataFile]:
        return [file for file in self.table_files("labels") if file.partition.name == label_set]

    def names(self, table: str) -> list[str]:
        """The inventories (`senses`) or the label sets (`labels`), oldest first."""
        names = (part.name for part in self.partitions if part.table == table and part.name)
        return list(dict.fromkeys(names))

    def stored_layers(self, model: str, pooling: str | None = None) -> list[int]:
        spaces = {*self.spaces, *filter(None, (file.partition.space for file in self.deleted))}
        return sorted(s.layer for s in spaces if (s.model, s.pooling) == (model, pooling))

    def refuse_deleted(self, files: Iterable[DataFile]) -> None:
        for file in files:
            raise QueryError(
                f"The vectors that {file.partition.space} had at commit {self.version} were "
                f"deleted by {call('compact')}. Ask at a later commit: {call('history')}"
            )

    def corpus(self, name: str) -> str:
        return known("corpus", name, self.corpora)

    def label_set(self, name: str) -> str:
        return known("label set", name, self.names("labels"))

    def model(self, name: str | None = None) -> Model:
        """The model of that name, or the default one."""
        if name is not None and self.models:
            return self.models[name if Mix.named(name) else known("model", name, self.models)]
        if self.default is None:
            remedy = call("embed", model=name or "NAME")
            absent = f"no model named {name!r}, and " if name else ""
            raise QueryError(f"The store has {absent}no vectors yet. Add some: {remedy}")
        return self.models[self.default.model]

    def stored_model(self, name: str | None) -> Model:
        """As `model`, but never a mix of layers, which has no files of its own."""
        return self.models[known("model", self.model(name).name, self.models)]

    def encoder(self, name: str) -> Model:
        """A model to embed fresh text with: the stored one of that name, or else a pinned one."""
        return PINNED[name] if name in PINNED and name not in self.models else self.model(name)

    def space(
        self, model: str | None = None, layer: Layer | None = None, pooling: str | None = None
    ) -> Space:
        """The stored vectors that a user means by these options."""
        space, *others = self.select_spaces(model, layer, pooling)
        if others:
            raise QueryError(f"Give one model and one layer, not {len(others) + 1} of them.")
        return space

    def select_spaces(
        self,
        models: str | Iterable[str] | None = None,
        layers: Layers | None = None,
        pooling: str | None = None,
    ) -> list[Space]:
        """Each model at each layer, checked to be stored. "all" is every stored layer.

        Without `layers`, the default model is at the default layer and any other at its highest.
        """
        names: list[str | None] = [models] if isinstance(models, str) else [*(models or ())]
        spaces, needed = [], []
        for model in map(self.model, dict.fromkeys(names or [None])):
            mix = Mix.named(model.name)
            if mix is None and (match := MIXED_LAYERS.fullmatch(str(layers))):
                mix = Mix(model.name, match[1], (*self._select_layers(model, match[2], pooling),))
            base, wanted = (self.model(mix.model), mix.layers) if mix else (model, layers)
            stored = [
                Space(base.name, n, pooling) for n in self._select_layers(base, wanted, pooling)
            ]
            spaces += [stored[-1]._replace(model=str(mix))] if mix else stored
            needed += stored
        self.refuse_deleted(file for file in self.deleted if file.partition.space in needed)
        return list(dict.fromkeys(spaces))

    def _select_layers(
        self, model: Model, layers: Layers | None, pooling: str | None
    ) -> Sequence[int]:
        stored = self.stored_layers(model.name, pooling)
        kind = f"{pooling} sentence vectors" if pooling else "word vectors"
        remedy = partial(call, "embed", model=model.name, tokens=pooling and "none", pool=pooling)
        if not stored:
            raise QueryError(f"{model.name} has no {kind} in the store. Add them: {remedy()}")
        if layers is None:
            default = self.default
            if default and default.model == model.name and default.layer in stored:
                return [default.layer]
            return stored[-1:]
        if isinstance(layers, str) and layers.strip() == "all":
            return stored
        chosen = parse_layers(layers, model=model.name, highest=model.layers)
        if absent := format_layers(set(chosen) - set(stored)):
            raise QueryError(
                f"{model.name} has no {kind} at layer {absent}, only at {format_layers(stored)}. "
                f"Add them: {remedy(layers=absent)}"
            )
        return chosen


def _differ(one: Entry | None, other: Entry) -> bool:
    """As the log would write them: a tuple and the list that it is read back as are the same."""
    return one != other and seal({"": one}) != seal({"": other})


def known(kind: str, name: str, names: Iterable[str]) -> str:
    stored = list(names)
    if name not in stored:
        choices = f"It has: {', '.join(stored)}." if stored else "It has none."
        raise QueryError(f"The store has no {kind} named {name!r}. {choices}")
    return name
