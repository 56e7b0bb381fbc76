"""Putting text, vectors and inventories into a store."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from sensebase.api.indexing import Indexing
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.layers import Layers
from sensebase.schema.quoting import checked_name
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.writes import add_vectors, checked_dtype

if TYPE_CHECKING:
    from sensebase.ingest.embedding import Job
    from sensebase.ingest.pipeline import Pipeline

ModelName = str | os.PathLike[str]


class Adding(Indexing):
    def ingest(
        self,
        data: object,
        *,
        corpus: str,
        reader: str | None = None,
        parallel: bool = False,
        columns: Mapping[str, str] | None = None,
        language: str | None = None,
        lemma: str | None = None,
        meta: Mapping[str, str] | None = None,
        encoding: str | None = None,
        spacy: str | None = None,
        limit: int | None = None,
        replace: bool = False,
        model: ModelName | None = None,
        name: str | None = None,
        like: str | None = None,
        where: str | None = None,
        layers: Layers = -1,
        tokens: str = "all",
        subwords: str | None = None,
        context: int | None = None,
        fast: bool | None = None,
        pool: str | Sequence[str] | None = None,
        dtype: str = "float16",
        index: bool = True,
        workers: int | None = None,
        scheduler: object = None,
        dry_run: bool = False,
        progress: bool = True,
    ) -> Result:
        """Store text, and embed it if a `model` is given. Returns what was added.

        Giving the same data again adds nothing, and finishes an interrupted run.

        Args:
            data: a file, folder or archive, a list of those, the name of a public dataset, or
                records: an iterable of mappings, a DataFrame or an Arrow table.
            corpus: the name that the text goes under.
            reader: the format, in place of the detected one.
            parallel: the data is translations of the same rows.
            columns: which of a table's columns has each role, as in `{"text": "Satz"}`.
            language: of text that does not state its own.
            lemma: the word that the corpus is about; its uses become targets.
            meta: added to every sentence's `meta`.
            encoding: of text files that are not Unicode.
            spacy: a spaCy pipeline that fills in lemmas and POS.
            limit: store only the first so many sentences, or aligned rows.
            replace: store a changed source anew, dropping its vectors and labels.

        The other arguments are those of `embed`.
        """
        from sensebase.ingest.downloads import fetch_named
        from sensebase.ingest.readers.sources import open_sources
        from sensebase.ingest.records import ReadOptions

        checked_name("corpus", corpus)
        job = None
        if model is not None:
            shape = {"subwords": subwords, "context": context, "fast": fast}
            job = self._job(model, name, shape, layers, tokens, pool, corpus, where, like, dtype)
        elif any((name, like, where, subwords, context, fast, pool, workers, scheduler)) or (
            (str(layers), tokens, dtype) != ("-1", "all", "float16")
        ):
            raise InputError(
                f"Options for embedding were given, but no model. Add {option('model', 'NAME')}."
            )
        data, aligned = fetch_named(data, progress=progress)
        options = ReadOptions(
            reader, parallel or aligned, columns or {}, language, lemma, meta or {}, encoding, spacy
        )
        with (
            self._pipeline(workers, scheduler, dry_run=dry_run, progress=progress) as pipeline,
            open_sources(data, options) as sources,
        ):
            added = pipeline.ingest(corpus, sources, job, limit=limit, replace=replace)
        return self._indexed(added, job, progress) if job and index and not dry_run else added

    def embed(
        self,
        model: ModelName,
        *,
        name: str | None = None,
        like: str | None = None,
        corpus: str | None = None,
        where: str | None = None,
        layers: Layers = -1,
        tokens: str = "all",
        subwords: str | None = None,
        context: int | None = None,
        fast: bool | None = None,
        pool: str | Sequence[str] | None = None,
        dtype: str = "float16",
        index: bool = True,
        workers: int | None = None,
        scheduler: object = None,
        dry_run: bool = False,
        progress: bool = True,
    ) -> Result:
        """Compute the vectors that stored text still lacks. Returns what was added.

        Args:
            model: a Hugging Face name, a checkpoint's folder, or a model's name in the store.
            name: what to call it in the store (`--as`); by default, `model` as given.
            like: embed just the tokens and sentences that this stored model has.
            corpus: only this corpus.
            where: only tokens that meet this SQL condition, and their sentences.
            layers: 12, [8, 12], "9-12" or "all". 0 is the embedding output, -1 the last layer.
            tokens: "all", "targets" or "none".
            subwords: a word is the "mean" (the default) of its sub-words, the "first" or "last".
            context: how many neighbouring sentences the model sees on each side; 0 by default.
            fast: use the device's quicker arithmetic, if it keeps this model's vectors. It is
                part of the model's identity, and a stored model keeps it unless this is False.
            pool: also store sentence vectors: "cls", "mean" or both.
            dtype: "float16" or "float32", for word vectors.
            index: build the search index afterwards, if many rows lack it.
            workers: start a Dask cluster of this many processes here, one to a GPU.
            scheduler: use a running Dask cluster: its address, or a `distributed.Client`.
            dry_run: write nothing, and return what would be added, with its disk and time.
            progress: show progress on stderr.
        """
        shape = {"subwords": subwords, "context": context, "fast": fast}
        job = self._job(model, name, shape, layers, tokens, pool, corpus, where, like, dtype)
        with self._pipeline(workers, scheduler, dry_run=dry_run, progress=progress) as pipeline:
            added = pipeline.embed(job)
        return self._indexed(added, job, progress) if index and not dry_run else added

    def add_vectors(
        self,
        token_ids: ArrayLike,
        vectors: ArrayLike,
        *,
        model: str,
        layer: int,
        dtype: str = "float16",
        index: bool = True,
    ) -> int:
        """Store vectors computed elsewhere, (len(token_ids), dimension). Returns how many were new.

        A token that has a different vector under this model and layer is refused. `dtype` and
        `index` are as in `embed`.
        """
        log, space = self._log.pinned(), Space(model, layer)
        added = add_vectors(log, self._session(), token_ids, vectors, space, dtype=dtype)
        if index and added:
            self._index_if_large(model, progress=False)
        return added

    def add_inventory(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        replace: bool = False,
    ) -> Result:
        """Store a dictionary of senses: WordNet's folder or archive, "wordnet", or a table.

        It is named "wordnet" if it is one, and otherwise after its file. `columns` and `encoding`
        are for a table, as in `ingest`.
        """
        from sensebase.ingest.downloads import fetch_inventory
        from sensebase.ingest.inventory import add_inventory
        from sensebase.ingest.pipeline import added
        from sensebase.ingest.readers.inventories import read_inventory

        found = fetch_inventory(path)
        inventory = read_inventory(found, columns=columns, encoding=encoding)
        if name is None:
            name = "wordnet" if inventory.senses[0].synset else Path(found).name.partition(".")[0]
        checked_name("inventory", name)
        return added(add_inventory(self._log.pinned(), name, inventory, replace=replace))

    def _indexed(self, added: Result, job: Job, progress: bool) -> Result:
        notes = self._index_if_large(job.request.model, progress=progress)
        return changed(added, notes=(*added.notes, *notes))

    @contextmanager
    def _pipeline(
        self, workers: int | None, scheduler: object, *, dry_run: bool, progress: bool
    ) -> Iterator[Pipeline]:
        from sensebase.ingest.cluster import ClusterRunner
        from sensebase.ingest.pipeline import Pipeline
        from sensebase.ingest.runners import LocalRunner

        with ExitStack() as cleanup:
            runner = (
                LocalRunner(self._models)
                if workers is None and scheduler is None
                else ClusterRunner(cleanup, self._models, scheduler=scheduler, workers=workers)
            )
            yield Pipeline(
                self._log.pinned(), self._models, runner, self._session_at, dry_run, progress
            )

    def _job(
        self,
        model: ModelName,
        name: str | None,
        shape: Mapping[str, object],
        layers: Layers,
        tokens: str,
        pool: str | Sequence[str] | None,
        corpus: str | None,
        where: str | None,
        like: str | None,
        dtype: str,
    ) -> Job:
        from sensebase.ingest.embedding import Job, make_request

        state = self._log.read()
        bound = self._models.bind(state, os.fspath(model), name=name, options=shape)
        request = make_request(
            state,
            bound,
            layers=layers,
            tokens=tokens,
            pool=pool,
            corpus=corpus,
            where=where,
            like=like,
        )
        return Job(bound, request, checked_dtype(dtype))
