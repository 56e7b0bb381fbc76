"""Choosing what fresh text is read with: a training corpus, a model and an inventory."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from sensebase.analysis.uses import training_corpus
from sensebase.analysis.wsd.lexicon import Training, leading_inventory
from sensebase.analysis.wsd.methods import Method
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.layers import Layers
from sensebase.schema.tags import checked_language
from sensebase.store.log.pinned import ENGLISH_MODEL, MULTILINGUAL_MODEL
from sensebase.store.log.state import known
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


@dataclass(frozen=True)
class Resources:
    """Those that the user has named. The store decides the rest."""

    train: str | None = None
    train_where: str | None = None
    labels: str | None = None
    inventory: str | None = None
    language: str | None = None
    model: str | None = None
    layers: Layers | None = None

    def completed(self, session: Session) -> Self:
        """With the inventory and the language, as far as either follows from the other."""
        if self.language:
            language = checked_language(self.language, option("language"))
            inventory = self.inventory or wordnet_in(session, language)
            return replace(self, inventory=inventory, language=language)
        stated = inventory_languages(session).get(self.inventory) if self.inventory else None
        return replace(self, language=stated)

    def default_method(self, session: Session) -> Literal["best", "centroid"]:
        """The dictionary answers, unless the senses that the user names are of another scheme."""
        state = session.state
        if not state.names("senses"):
            return "centroid"
        if state.default and state.encoder(self.model or state.model().name).source is None:
            return "centroid"
        if self._names_senses:
            corpus = training_corpus(session, self.train, self.labels)
            side = Selection(corpus, self.train_where, self.labels)
            if not Method("best").shares_senses_with_inventory(session, side):
                return "centroid"
        return "best"

    def training(self, session: Session, method: Method) -> Training:
        corpus, model = method.training_corpus(session, self.train, self.labels), self.model
        if corpus and not (self._names_senses or method.learns_from(session, corpus)):
            corpus = None
        if model is None and method.is_best and session.state.default is None:
            # The store has no vectors, so the language chooses the model.
            stated = inventory_languages(session)
            languages = {self.language or stated[n] for n in stated if self.inventory in (None, n)}
            model = (ENGLISH_MODEL if languages == {"en"} else MULTILINGUAL_MODEL).name
        spaces, *others = method.runs(session.state, model, self.layers, [corpus])
        if others:
            raise InputError("Fresh text is read in one model and layer. Give just one of each.")
        side = Selection(corpus, self.train_where, self.labels) if corpus else None
        return Training(session, side, spaces)

    def for_tagging(self, session: Session) -> tuple[Training, str, str | None]:
        """What to learn from, the one inventory to tag from, and the language if it is known."""
        if not (languages := inventory_languages(session)):
            raise QueryError(
                "Tagging needs an inventory, and the store has none. Add your own dictionary, or "
                f"for a first answer in English: {call('add_inventory', path='wordnet')}. For "
                f"the most accurate tags: {call('prepare', language='english')}"
            )
        training = self.training(session, Method("best", inventory=self.inventory))
        corpus, space = training.corpus, training.spaces[-1]
        if corpus is None and self.train_where is not None:
            raise QueryError(
                f"{option('train_where')} narrows a training corpus, and no corpus has senses."
            )
        if corpus and not len(training.all_uses):
            raise QueryError(
                f"No selected token of {corpus} has both a sense and a vector from {space}. Add "
                f"them: {call('embed', model=space.model, corpus=corpus)}"
            )
        inventory = self._one_inventory(training, languages)
        return training, inventory, self.language or languages[inventory]

    @property
    def _names_senses(self) -> bool:
        return bool(self.train or self.labels or self.train_where)

    def _one_inventory(self, training: Training, languages: dict[str, str | None]) -> str:
        """Of several that suit the language, the one that lists most of the training senses."""
        names, language = list(languages), self.language
        names = [known("inventory", self.inventory, names)] if self.inventory else names
        suited = [name for name in names if not language or languages[name] in (language, None)]
        if not suited:
            stated = ", ".join(f"{name} is in {languages[name]}" for name in names)
            raise QueryError(
                f"The text is in {language}, and {stated}. Add a wordnet of its language: "
                + call("add_inventory", path="FILE")
            )
        # Outside English, the language says more than the corpus can.
        if language not in (None, "en"):
            suited = [name for name in suited if languages[name]] or suited
        if len(suited) == 1:
            return suited[0]
        query = "SELECT inventory FROM senses WHERE sense IN (SELECT unnest(senses) FROM uses)"
        listing = training.session.query(query, {"uses": training.all_uses})[0].to_pylist()
        # WordNet itself has every key of SemCor, and so wins over its successors.
        return leading_inventory({name: listing.count(name) for name in suited})


def wordnet_in(session: Session, language: str) -> str | None:
    """The store's only inventory in this language. For English, the training corpus chooses."""
    stated = {} if language == "en" else inventory_languages(session)
    matching = [name for name in stated if stated[name] == language]
    return matching[0] if len(matching) == 1 else None


def inventory_languages(session: Session) -> dict[str, str | None]:
    """Of every inventory. A plain dictionary states none."""

    def read() -> dict[str, str | None]:
        stated = session.rows("""
            SELECT inventory, 'en' AS language FROM senses WHERE category = 'noun.Tops'
                AND inventory NOT IN (SELECT inventory FROM synsets)
            UNION SELECT inventory, language FROM synsets
        """)
        return dict.fromkeys(session.state.names("senses")) | dict(stated)

    return session.keep("languages", None, read) if session.state.names("senses") else {}
