"""Putting text, vectors, dictionaries and labels into a store."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from sensebase.database.access import OpenStore, as_result
from sensebase.database.commands import command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import EmbedOptions, File, Identity, Names, Roles
from sensebase.errors import InputError
from sensebase.messages import Call, making, option
from sensebase.progress import progress_shown
from sensebase.schema import choices
from sensebase.schema.choices import NonNegative, Positive

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from sensebase.analysis.sampling import Sampling, draw_sample
    from sensebase.ingest import pipeline
    from sensebase.ingest.annotation import annotate
    from sensebase.ingest.downloads import fetch
    from sensebase.ingest.inventory import add_inventory
    from sensebase.ingest.label_files import label_from_table
    from sensebase.ingest.readers.inputs import given_words
    from sensebase.ingest.records import ReadOptions
    from sensebase.output.result import Result
    from sensebase.store.index.maintain import index_if_large
    from sensebase.store.log.entries import Space
    from sensebase.store.sql.selection import Sample, Selection
    from sensebase.store.writes import add_vectors
    from sensebase.workers import Workers
else:
    import_on_use(__name__)

# A file's path. Python also takes the words themselves.
Words = File | Collection[str]


@command()
def download(name: choices.Dataset, *, progress: bool = True) -> Path:
    """Fetch a public dataset into the cache, and give its path.

    Args:
        name: Fetch "semcor", "wsd-eval", "wordnet", "xnli-extension" or "ntrex".

    Example: sensebase.download("semcor")
    """
    return fetch(name, progress=progress)


class Adding(OpenStore):
    @command(runs_model=True, creates_store=True)
    def ingest(
        self,
        data: Names | object,
        *,
        corpus: str,
        reader: str | None = None,
        parallel: bool = False,
        columns: Roles | None = None,
        language: str | None = None,
        lemma: Names | None = None,
        lemmas: Words | None = None,
        only_matches: bool = False,
        meta: Mapping[str, object] | None = None,
        encoding: str | None = None,
        spacy: str | None = None,
        skip_faulty: bool = False,
        limit: Positive | None = None,
        replace: bool = False,
        model: File | object = None,
        **options: Unpack[EmbedOptions],
    ) -> Result:
        """Store text, and embed it if a model is given.

        Giving the same data again adds nothing, and finishes an interrupted run.

        Args:
            data: Give files, folders, archives or a public dataset's name. Python also takes
                records: an iterable of mappings, a DataFrame or an Arrow table.
            corpus: Store the text under this name.
            reader: Read the files as this format, and not as the detected one.
            parallel: The files are translations of the same rows.
            language: This is the language of any text that does not state its own.
            lemma: Mark the uses of this word, or of several, as targets.
            lemmas: Read such words from a file, one on each line.
            only_matches: Store only the sentences that have one of those words.
            meta: Add this to every sentence's meta, as in period=1850.
            spacy: Fill in lemmas and POS with this spaCy pipeline.
            limit: Store only this many sentences or aligned rows, from the start.
            replace: Store a changed file's new version. Unchanged sentences keep all they have.
            where: Embed only the tokens that meet this SQL condition. All the text is stored.

        The other arguments are those of `embed`.

        Example: db.ingest("novel.txt", corpus="novel", model="google-bert/bert-base-cased")
        """
        for_a_model = (*Identity.__annotations__, "name", "like", "where", "pool")
        if model is None and (
            any(map(options.get, for_a_model))
            or (options["layers"], options["tokens"], options["dtype"]) != (-1, "all", "float16")
        ):
            raise InputError(
                f"Options for embedding were given, but no model. Add {option('model', 'NAME')}."
            )
        words = given_words(lemma, lemmas)
        reading = ReadOptions(
            reader=reader,
            parallel=parallel,
            columns=columns or {},
            language=language,
            lemma=words[0] if len(words) == 1 else None,
            lemmas=sorted(words) if len(words) > 1 else (),
            only_matches=only_matches,
            meta={str(key): str(value) for key, value in (meta or {}).items() if value is not None},
            encoding=encoding,
            spacy=spacy,
            skip_faulty=skip_faulty,
        )
        embedding = self._embedding(model, corpus, options)
        report = pipeline.ingest(data, corpus, reading, embedding, limit=limit, replaces=replace)
        return as_result(report)

    @command(runs_model=True)
    def embed(
        self,
        model: File | object,
        *,
        corpus: str | None = None,
        lemma: Names | None = None,
        lemmas: Words | None = None,
        top: Positive | None = None,
        sample: Positive | None = None,
        per: str | None = None,
        bin: Positive | None = None,
        seed: NonNegative = 0,
        **options: Unpack[EmbedOptions],
    ) -> Result:
        """Compute the vectors that stored text still lacks.

        Options that change the vectors are part of a model's identity: a stored model keeps them.

        Args:
            model: Run this Hugging Face model, folder, stored model or encoder of your own (a
                plug-in's name, package.module:object or, in Python, the object).
            name: Call the model this in the store.
            revision: Load this branch, tag or commit. The model is then called MODEL@REVISION.
            like: Embed just the tokens and sentences that this stored model has.
            where: Embed only the tokens that meet this SQL condition, and their sentences.
            lemma: Embed only the uses of this word, or of several.
            lemmas: Read such words from a file, one on each line.
            top: Embed only the uses of the commonest content words, this many of them.
            sample: Embed this many random uses of each of those words or, without words, this many
                tokens. Every model gets the same sample, and a larger one adds only the difference.
            per: Draw that many for each value of a key of meta, a column or a SQL expression.
            layers: Store these layers: -1 (the last), 8,12, 9-12 or all. 0 is the embedding output.
            tokens: Store a vector for "all" words, the "targets" or "none".
            subwords: A word is the "mean" (the default) of its sub-words, the "first" or "last".
            context: Show the model this many neighbouring sentences on each side. The default is 0.
            fast: Use the device's quicker arithmetic, if it keeps this model's vectors.
            bos: Open each text with a token of its own, so that no word gets the first position's
                outsized vector. This is the default for a decoder, such as GPT-2.
            crop: Show the model at most this many sub-words around each word, to save time.
            mark: Show each word between markers, in an input of its own, as in <t>{}</t>.
            word_vector: A marked word gets the vector of its "subwords" or of its "sentence".
            module: Store the output of this inner module, such as model.layers.{layer}.mlp.
            head: Make sentence vectors with a sentence-transformers model's own prompt, pooling and
                last layers. This is the default for such a model.
            pool: Also store sentence vectors: "cls", "mean" or both.
            dtype: Store word vectors as "float16" or "float32".
            workers: Start a Dask cluster of this many processes here, one to a GPU.
            dry_run: Write nothing, and say what would be added, with its disk and time.

        Example: db.embed("FacebookAI/roberta-base", name="roberta", layers="9-12")
        """
        sampling = Sampling(given_words(lemma, lemmas), top, sample, per, bin, seed)
        selection = Selection(corpus, options["where"], None, options["tokens"])
        drawn = draw_sample(self._store.session(), selection, sampling, options["like"])
        return as_result(pipeline.embed(self._embedding(model, corpus, options, drawn)))

    def _embedding(
        self, model: object, corpus: str | None, options: EmbedOptions, sample: Sample | None = None
    ) -> pipeline.Embedding:
        return pipeline.Embedding(
            store=self._store,
            models=self._models(),
            model=model,
            name=options["name"],
            identity={name: options.get(name) for name in Identity.__annotations__},
            like=options["like"],
            corpus=corpus,
            where=options["where"],
            layers=options["layers"],
            tokens=options["tokens"],
            pool=options["pool"],
            dtype=options["dtype"],
            index=options["index"],
            workers=Workers(options["scheduler"], options["workers"]),
            dry_run=options["dry_run"],
            sample=sample,
        )

    def add_vectors(
        self,
        token_ids: ArrayLike,
        vectors: ArrayLike,
        *,
        model: str,
        layer: int,
        dtype: choices.Dtype = "float16",
        index: bool = True,
    ) -> int:
        """Store vectors computed elsewhere, (len(token_ids), dimension). Returns how many were new.

        A token that has a different vector under this model and layer is refused. `dtype` and
        `index` are as in `embed`.
        """
        log, session = self._store.log.pinned(), self._store.session()
        with making(Call("add_vectors", {"model": model, "layer": layer})):
            added = add_vectors(log, session, token_ids, vectors, Space(model, layer), dtype=dtype)
        if index and added:
            with progress_shown(False):
                index_if_large(self._store, model)
        return added

    @command(creates_store=True)
    def add_inventory(
        self,
        path: File | object,
        *,
        name: str | None = None,
        columns: Roles | None = None,
        encoding: str | None = None,
        skip_faulty: bool = False,
        replace: bool = False,
    ) -> Result:
        """Store a dictionary of senses and their glosses.

        Args:
            path: Give WordNet (wordnet downloads it), a wordnet as WN-LMF or OMW, Wiktionary as
                kaikki.org's JSON Lines, or a table. Python also takes a DataFrame or records.
            name: Call it this in the store. The default is wordnet, or else its file's name.
            replace: Put it in place of the inventory of that name.

        Example: db.add_inventory("WordNet-3.0.tar.gz")
        """
        reading = ReadOptions(columns=columns or {}, encoding=encoding, skip_faulty=skip_faulty)
        return as_result(add_inventory(self._store, path, name, reading, replace=replace))

    @command()
    def label(
        self,
        data: object,
        *,
        save: str,
        columns: Roles | None = None,
        encoding: str | None = None,
        replace: bool = False,
    ) -> Result:
        """Put labels on stored tokens, all or none.

        A blank label changes nothing, and (retract) takes a token's label off. A row with a score
        is a guess, but in a file only if it repeats a saved one. Gold senses are never touched.

        Args:
            data: Give a file with token_id, label and perhaps score. Python also takes records, a
                DataFrame, an Arrow table, or the result of another call.
            save: Put them in this label set, which is made if it is new.
            replace: Let a label with a score take the place of one that a person gave.

        Example: db.label("corrected.xlsx", save="mine")
        """
        log, session = self._store.log, self._store.session()
        report = label_from_table(
            log, session, data, save, columns=columns, encoding=encoding, replace=replace
        )
        return as_result(report, session)

    @command()
    def annotate(
        self,
        data: object = None,
        *,
        meta: Mapping[str, object] | None = None,
        corpus: str | None = None,
        where: str | None = None,
        columns: Roles | None = None,
        encoding: str | None = None,
        replace: bool = False,
    ) -> Result:
        """Add to the meta of stored sentences, all or none. Their vectors and labels stay.

        Args:
            data: Give a table with sentence_id, token_id, instance_id, document or file. Each other
                column becomes a key. Python also takes records or a DataFrame.
            meta: Set this on every selected sentence, as in period=1850. No value removes the key.
            where: Change only the sentences with a token that meets this SQL condition.
            replace: Overwrite the values that sentences have already.

        Example: db.annotate(meta={"period": "1850"}, corpus="novels")
        """
        session, selection = self._select(corpus, where)
        report = annotate(self._store, session, selection, data, meta, columns, encoding, replace)
        return as_result(report, session)
