"""`nlp.add_pipe("sensebase")`. spaCy imports this module at every start, so it must stay light."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import groupby, product, tee
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span, Token

import sensebase

if TYPE_CHECKING:
    from sensebase.tagging.tagger import Tag
    from sensebase.tagging.texts import Text

# The column of `tag` that each attribute has.
_COLUMNS = {name: name for name in ("sense", "gloss", "synset", "supersense")}
_COLUMNS |= {f"sense_{name}": name for name in ("confidence", "lemma", "pos")}
_DEFAULTS = dict.fromkeys(["store", "train", "inventory", "model", "device", "min_confidence"])

# With `n_process`, the component runs only in other processes, and this one reads what they set.
_kind: Any
for _kind, _name in product((Span, Token), _COLUMNS):
    if not _kind.has_extension(_name):
        _kind.set_extension(_name, default=None)


class SenseTagger:
    """Puts each tag in `doc.spans["senses"]`, and its attributes on the span and its words.

    It reads spaCy's tokens as `tag` reads its own, and so needs no other component. The options
    are those of `sensebase.open` and `Database.tag`, and the language is spaCy's.
    """

    def __init__(
        self,
        nlp: Language,
        name: str,
        store: str | None,
        train: str | None,
        inventory: str | None,
        model: str | None,
        device: str | None,
        min_confidence: float | None,
    ) -> None:
        from sensebase.analysis.wsd.methods import Method, Resources

        Method("best", min_confidence=min_confidence)  # It checks the option's range.
        language = None if nlp.lang in ("xx", "mul") else nlp.lang
        self._resources = Resources(train, inventory=inventory, language=language, model=model)
        self._store, self._device, self._min_confidence = store, device, min_confidence
        # By process id, since a forked process cannot use its parent's connection.
        self._databases: dict[int, sensebase.Database] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_databases": {}}

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int | None = None) -> Iterator[Doc]:
        """`batch_size` is ignored, since the tagger makes its own batches."""
        from sensebase.tagging.tagger import tagger_for

        if os.getpid() not in self._databases:
            self._databases[os.getpid()] = sensebase.open(self._store, device=self._device)
        tagger = tagger_for(self._databases[os.getpid()]._store.session(), self._resources)
        to_read, to_annotate = tee(docs)
        texts = (text for n, doc in enumerate(to_read) for text in self._sentences(doc, n))
        tagged = groupby(tagger.tag(texts, self._min_confidence), key=lambda pair: pair[0].document)
        for (_, sentences), doc in zip(tagged, to_annotate, strict=True):
            _forget_senses(doc)
            doc.spans["senses"] = [_annotated(doc, tag) for _, tags in sentences for tag in tags]
            yield doc

    def _sentences(self, doc: Doc, number: int) -> Iterator[Text]:
        """The sentences of a Doc. An empty Doc has one, so that it is returned too."""
        from sensebase.ingest.readers.tidying import ENTITY
        from sensebase.tagging.inputs import sentence_starts
        from sensebase.tagging.texts import Text, TextWord

        whole = doc.text
        if len(doc) and doc.has_annotation("SENT_START"):
            starts = {sentence.start_char for sentence in doc.sents}
        else:
            starts = {start for start, _ in sentence_starts(whole, self._resources.language)}
        # spaCy finds the word "amp" in &amp;.
        in_entity = {at for m in ENTITY.finditer(whole) for at in range(m.start() + 1, m.end())}
        sentences: list[list[Token]] = [[]]
        for token in doc:
            if token.idx in starts and sentences[-1]:
                sentences.append([])
            if not token.is_space and token.idx not in in_entity:
                sentences[-1].append(token)
        for tokens in sentences:
            start, end = (tokens[0].idx, tokens[-1].idx + len(tokens[-1])) if tokens else (0, 0)
            words = [TextWord(t.text, t.idx - start, t.idx - start + len(t)) for t in tokens]
            yield Text(whole[start:end], words, number, shift=start)


def _forget_senses(doc: Doc) -> None:
    """spaCy keeps an extension's values in `user_data`, under ("._.", its name, offsets)."""
    prefixes = {("._.", name) for name in _COLUMNS}
    for key in [key for key in doc.user_data if isinstance(key, tuple) and key[:2] in prefixes]:
        del doc.user_data[key]


def _annotated(doc: Doc, tag: Tag) -> Span:
    row = tag.row()
    span = doc.char_span(row["char_start"], row["char_end"], row["sense"])
    assert span is not None  # A tag is made of spaCy's own tokens.
    owner: Any
    for owner, (name, column) in product((span, *span), _COLUMNS.items()):
        owner._.set(name, row.get(column))
    return span


make_component = Language.factory(
    "sensebase", default_config=_DEFAULTS, assigns=["doc.spans"], func=SenseTagger
)
