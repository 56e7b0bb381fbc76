"""Binding names to fingerprints, and loading the model that a name stands for."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding import quick_start, supplied
from sensebase.ingest.encoding.checkpoint import Checkpoint, find_checkpoint
from sensebase.ingest.encoding.defaults import with_defaults
from sensebase.ingest.encoding.encoder import Encoder, EncoderOptions, FastRefusedError
from sensebase.ingest.encoding.files import ENTRY_FILES
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.ingest.encoding.user_encoder import UserEncoder, is_user_model
from sensebase.messages import option, warn
from sensebase.schema.passages import Encoded, Passage
from sensebase.schema.quoting import checked_name
from sensebase.store.log.entries import Model
from sensebase.store.log.old_stores import read_as_stored
from sensebase.store.log.state import State

if TYPE_CHECKING:
    from sensebase.ingest.encoding.transformer import TransformerEncoder

_KEPT_LOADED = 2


class BoundModel(NamedTuple):
    """A model's entry in the log, and the files or code that have been checked to match it."""

    record: Model
    origin: Checkpoint | UserEncoder

    @property
    def options(self) -> EncoderOptions:
        return EncoderOptions.of(self.record.options)


def check_binding(state: State, model: Model) -> None:
    """Refuse a model whose name the store has bound to another fingerprint."""
    stored = state.models.get(model.name)
    if stored is None or stored.fingerprint == model.fingerprint:
        return
    theirs, ours = (vars(EncoderOptions.of(entry.options)) for entry in (stored, model))
    options = [option(name, value) for name, value in theirs.items() if value != ours[name]]
    difference = "a model with other weights, another adapter or another tokenizer"
    if stored.fingerprint is None:
        difference = "vectors that were computed elsewhere"
    elif options and is_user_model(stored) == is_user_model(model):
        difference = f"this model with {' '.join(options)}"
    elif is_user_model(stored):
        difference = "an encoder with other vectors or another identity"
    raise ModelError(
        f"In this store, {model.name} names {difference}, and the two must not be mixed. Keep "
        f"both with {option('name', 'NEW_NAME')}, or drop the old one."
    )


class Models:
    """Finds and loads models, and keeps the latest ones loaded.

    `encoders` are a user's own, which stored models may have been made with. Those and installed
    plug-ins are the only code that is loaded: never any that a store's log names.
    """

    def __init__(
        self,
        *,
        device: str | None = None,
        trust_remote_code: bool = False,
        encoders: Sequence[object] = (),
    ) -> None:
        self.device, self.trust_remote_code, self._offered = device, trust_remote_code, encoders
        # Both go by fingerprint.
        self._user_encoders: dict[str | None, UserEncoder] = {}
        self._loaded: dict[str | None, TransformerEncoder] = {}
        self._lock = threading.RLock()

    def bind(
        self,
        state: State,
        model: object,
        *,
        name: str | None,
        options: Mapping[str, Any],
        wants_sentences: bool = False,
    ) -> BoundModel:
        """What `model` means: a folder, a name in the store or on the hub, or a user's encoder.

        `options` are those of `EncoderOptions`, and the hub's `revision`. Options that are None
        are taken from the stored model, if there is one.
        """
        given = {option: value for option, value in options.items() if value is not None}
        if isinstance(model, str | os.PathLike):
            model = typed = os.fspath(model)
            stored = state.models.get(typed)
            if stored and is_user_model(stored):
                given = {"context": stored.options["context"]} | given
                return self._bind_user_encoder(state, self._maker_of(stored), name or typed, given)
            if stored or not supplied.names_an_encoder(typed):
                return self._bind_checkpoint(state, typed, name, given, wants_sentences)
            # Without its colon, the stored name can never be taken for something to import.
            name = name or typed.replace(":", ".")
        if name is None:
            raise InputError(f"A model that is an object needs a {option('name', 'NAME')}.")
        loaded, label = supplied.load_supplied(model)
        if supplied.can_be_saved(loaded):
            folder = str(supplied.saved_folder(loaded))
            return self._bind_checkpoint(state, folder, name, given, wants_sentences)
        return self._bind_user_encoder(state, UserEncoder(model, loaded, label), name, given)

    def _bind_user_encoder(
        self, state: State, encoder: UserEncoder, name: str, given: Mapping[str, Any]
    ) -> BoundModel:
        if others := [option(key) for key in given if key != "context"]:
            raise InputError(f"{others[0]} is for checkpoints, not for an encoder of your own.")
        stored = state.models.get(checked_name("model", name))
        context = EncoderOptions.of({**(stored.options if stored else {}), **given}).context
        record = encoder.record(name, context)
        if stored and stored.options.get("context") == context and encoder.made(stored):
            record = replace(stored, source=record.source)
        check_binding(state, record)
        self._user_encoders[record.fingerprint] = encoder
        return BoundModel(record, encoder)

    def _bind_checkpoint(
        self, state: State, typed: str, name: str | None, given: dict[str, Any], has_pools: bool
    ) -> BoundModel:
        revision = given.pop("revision", None)
        if revision is not None and not (isinstance(revision, str) and revision.strip()):
            raise InputError(f"{option('revision')} is {revision!r}. Give a branch, tag or commit.")
        # Each revision gets a name of its own, so that training steps can share a store.
        known_as = typed if revision is None else f"{typed.partition('@')[0]}@{revision}"
        name = checked_name("model", known_as if name is None else name)
        stored = state.models.get(known_as) or state.models.get(typed)
        if not (stored and stored.source) or any(Path(typed, f).exists() for f in ENTRY_FILES):
            checkpoint = self._find(typed, revision)
        elif stored.name == known_as:
            checkpoint = self._find(stored.source, stored.revision, stored.options.get("base"))
        else:
            checkpoint = self._find(stored.source, revision)
        if revision and not checkpoint.revision:
            raise InputError(f"{option('revision')} is for models on the Hugging Face hub.")
        if checkpoint.adapter == checkpoint.path:
            warn(
                f"The adapter in {checkpoint.adapter} is added to the weights beside it. If they "
                "include it already, move the adapter's files elsewhere."
            )

        basis = state.models.get(name, stored)
        kept = EncoderOptions.of(basis.options).changed() if basis else {}
        if name in state.models:
            options = EncoderOptions(**kept | given)
        else:
            kept.pop("head", None)  # Whether it is wanted depends on the other options.
            options = with_defaults(checkpoint, kept | given, wants_sentences=has_pools)
        if kept.keys() - given.keys() - {"bos", "head"}:
            warn(f"{name} keeps the options that it was stored with: {options.stored()}.")
        checkpoint, fingerprint = read_as_stored(checkpoint, options, state.models.get(name))
        head = read_head(checkpoint.root) if options.head else None
        record = Model(
            name=name,
            dimension=head.dimension(checkpoint.dimension) if head else checkpoint.dimension,
            layers=checkpoint.layers,
            source=checkpoint.source,
            revision=checkpoint.revision,
            fingerprint=fingerprint,
            options=options.stored() | ({"base": checkpoint.base} if checkpoint.base else {}),
        )
        check_binding(state, record)
        if options.module:  # Only running it shows how wide its output is.
            network = self._load(record, checkpoint).exact
            record = replace(record, dimension=network.dimension, layers=network.layers)
        return BoundModel(record, checkpoint)

    def encoder(self, model: BoundModel | Model, *, to_store: bool = True) -> Encoder:
        """A stored model is loaded once its files or its code prove to be the same as then.

        Unless its vectors are `to_store`, a fast model runs in float32 where it cannot run fast.
        """
        record, origin = model if isinstance(model, BoundModel) else (model, None)
        if isinstance(origin, UserEncoder):
            return origin
        if is_user_model(record):
            return self._maker_of(record)
        is_new, encoder = record.fingerprint not in self._loaded, self._load(record, origin)
        if encoder.refusal:
            refusal = f"{record.name} cannot run fast on this {encoder.device}: {encoder.refusal}."
            if to_store:
                raise FastRefusedError(f"{refusal} Embed with {option('fast', False)}.")
            if is_new:
                warn(f"{refusal} Fresh text is embedded in float32, which its vectors approximate.")
        return encoder

    def encode(
        self,
        model: Model,
        passages: Sequence[Passage],
        layers: Sequence[int],
        pools: Sequence[str] = (),
    ) -> Encoded:
        """Fresh text, embedded as the stored model embedded the store's.

        With a quick start, a small call is in float32 even for a fast model. It takes that way
        whether or not the model is loaded, so that repeating it gives the same answer.
        """
        if not layers or not all(0 <= layer <= model.layers for layer in layers):
            raise InputError(f"{model.name} has the layers 0 to {model.layers}, not {layers}.")
        is_fast, may_start = model.options.get("fast"), not pools and self.device in (None, "cpu")
        # Once transformers has been imported, there is little time left to save.
        is_worth_it = may_start and (is_fast or "transformers" not in sys.modules)
        if is_worth_it and (encoded := quick_start.encode(model, passages, layers)):
            return encoded
        encoder = self.encoder(model, to_store=False)  # The first load of all leaves the note.
        encoded = quick_start.encode(model, passages, layers) if may_start and is_fast else None
        return encoded or encoder.encode(passages, layers=layers, pools=pools)

    def _maker_of(self, model: Model) -> UserEncoder:
        """The user's encoder that gives a stored model's vectors."""
        with self._lock:
            if (known := self._user_encoders.get(model.fingerprint)) and known.made(model):
                return known
            path = str(model.source).removeprefix("python:")
            installed = [name for name, value in supplied.plug_ins().items() if value == path]
            for given in [*reversed(self._offered), *installed]:
                if (encoder := UserEncoder(given, *supplied.load_supplied(given))).made(model):
                    self._user_encoders[model.fingerprint] = encoder
                    return encoder
        raise ModelError(
            f"{model.name} was made by the encoder {path}, which is not loaded or no longer gives "
            f"its vectors. If you trust that code, open the store with {option('encoder', path)}. "
            f"If it has changed, restore it, or embed it again with {option('name', 'NEW_NAME')}."
        )

    def _load(self, model: Model, checkpoint: Checkpoint | None) -> TransformerEncoder:
        with self._lock:
            if model.fingerprint not in self._loaded:
                checkpoint = checkpoint or self._verified(model)
                from sensebase.ingest.encoding.transformer import TransformerEncoder

                if len(self._loaded) == _KEPT_LOADED:
                    del self._loaded[next(iter(self._loaded))]
                options = EncoderOptions.of(model.options)
                encoder = TransformerEncoder(checkpoint, options, device=self.device)
                self._loaded[model.fingerprint] = encoder
                quick_start.leave_note(model, encoder)
            return self._loaded[model.fingerprint]

    def _verified(self, model: Model) -> Checkpoint:
        if model.source is None:
            raise ModelError(
                f"The vectors of {model.name} were computed elsewhere, so it cannot embed text. "
                f"Search with a stored token or a vector, or name another {option('model')}."
            )
        is_folder = model.source.startswith("./") or Path(model.source).is_absolute()
        if not is_folder or Path(model.source).is_dir():
            found = self._find(model.source, model.revision, model.options.get("base"))
            checkpoint, fingerprint = read_as_stored(found, EncoderOptions.of(model.options), model)
            if fingerprint == model.fingerprint:
                return checkpoint
        raise ModelError(
            f"{model.source} made the vectors of {model.name}, and is missing or has changed. To "
            "embed fresh text, put a copy of that model there, or embed everything again with "
            f"{option('name', 'NEW_NAME')}."
        )

    def _find(self, source: str, revision: str | None, base: Any = None) -> Checkpoint:
        trust = self.trust_remote_code
        return find_checkpoint(source, revision=revision, trust_remote_code=trust, base=base)
