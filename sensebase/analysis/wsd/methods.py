"""Choosing how senses are told apart: the method, training corpus, model and inventory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Real
from typing import Literal, Self

from sensebase.analysis.uses import training_corpus
from sensebase.analysis.wsd.best import GlossScorer
from sensebase.analysis.wsd.lemmas import languages_of
from sensebase.analysis.wsd.lexicon import Lexicon, Sense, Training, leading_inventory
from sensebase.analysis.wsd.nearest import NearestMean, NearestUses
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option, warn
from sensebase.schema.layers import Layers, format_layers, parse_layers
from sensebase.schema.quoting import literal
from sensebase.schema.tags import checked_language
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.log.pinned import ENGLISH_MODEL, MULTILINGUAL_MODEL, PINNED
from sensebase.store.log.state import State, known
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

NEIGHBORS = 5
SUMMED_LAYERS = 4

# A method, ready to answer in one space. Its `transform` is applied to every vector that it sees.
Scorer = GlossScorer | NearestMean | NearestUses


@dataclass(frozen=True)
class Method:
    """The options that decide an answer, checked against each other."""

    name: str = "centroid"
    neighbors: int | None = None
    transform: str | None = None
    inventory: str | None = None
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        if self.is_best and self.transform is not None:
            raise InputError(
                f"{option('method', 'best')} standardises the vectors itself. Drop "
                f"{option('transform')}."
            )
        if self.neighbors is not None and self.name != "knn":
            raise InputError(
                f"{option('neighbors')} is for {option('method', 'knn')}, not {self.name}."
            )
        if (least := self.min_confidence) is not None:
            if not self.is_best:
                raise InputError(
                    f"{option('min_confidence')} needs {option('method', 'best')}: {self.name} "
                    "has none."
                )
            if not isinstance(least, Real) or not 0 <= least <= 1:
                raise InputError(
                    f"{option('min_confidence')} is {least!r}. Give a number from 0 to 1."
                )

    @property
    def is_best(self) -> bool:
        return self.name == "best"

    def runs(
        self,
        state: State,
        models: str | Iterable[str] | None,
        layers: Layers | None,
        corpora: Sequence[str | None],
    ) -> list[list[Space]]:
        """For each set of answers, the spaces that are summed for it. Only `best` sums several."""
        if not self.is_best:
            return [[space] for space in state.select_spaces(models, layers)]
        check_inventory(state, option("method", "best"))
        if isinstance(models, str) and models in PINNED.keys() - state.models.keys():
            top = PINNED[models].layers
            wanted = range(top - SUMMED_LAYERS + 1, top + 1) if layers is None else layers
            return [[Space(models, n) for n in parse_layers(wanted, model=models, highest=top)]]
        spaces = state.select_spaces(models, layers)
        for space in spaces:
            if state.encoder(space.model).source is None:
                raise QueryError(
                    f"{option('method', 'best')} embeds glosses, and the vectors of {space.model} "
                    f"were computed elsewhere. Name another {option('model')} or "
                    f"{option('method')}."
                )
        if layers is None:
            return [_top_layers(state, s.model, corpora) or [s] for s in spaces]
        return [list(summed) for _, summed in groupby(spaces, key=lambda space: space.model)]

    def shares_senses_with_inventory(self, session: Session, side: Selection) -> bool:
        """Under `best`, senses from another scheme would compete with the inventory's own."""
        stored = session.state.names("senses")
        if not self.is_best or not stored or self.inventory not in (None, *stored):
            return True
        chosen = "true" if self.inventory is None else f"inventory = {literal(self.inventory)}"
        # A wordnet of another language learns from the corpus through the synsets it shares.
        is_listed = f"{chosen} OR synset IN (SELECT synset FROM senses WHERE {chosen})"
        shared = session.query(
            f"SELECT 1 FROM (SELECT {LEMMA} AS lemma, unnest(senses) AS sense"
            f" FROM ({side.sql(session.state)})) t JOIN senses s ON s.sense = t.sense"
            f" AND lemma_key(s.lemma) = lemma_key(t.lemma) WHERE {is_listed} LIMIT 1"
        )
        return len(shared) > 0

    def training_corpus(
        self, session: Session, train: Selection, tested: str | None = None
    ) -> str | None:
        """Unless the user names it, neither the `tested` corpus nor one of another scheme."""
        tagged = session.state.tagged_corpora
        if train.corpus is None and train.labels is None and len(tagged) > 1:
            tagged = [c for c in tagged if self.shares_senses_with_inventory(session, Selection(c))]
            if len(tagged) < 2:
                return next((corpus for corpus in tagged if corpus != tested), None)
        corpus = training_corpus(session, train.corpus, train.labels)
        if corpus is None or (train.corpus is None and corpus == tested):
            return None
        if train != Selection() or self.shares_senses_with_inventory(session, Selection(corpus)):
            return corpus
        warn(
            f"{corpus} is not learnt from: the inventory lists none of its senses. "
            f"{option('train')} uses it."
        )
        return None

    def candidates(self, senses: Iterable[Sense]) -> list[Sense]:
        return [sense for sense in senses if self.is_best or len(sense.uses)]

    def scorer(self, training: Training, spaces: Sequence[Space], lexicon: Lexicon) -> Scorer:
        if self.is_best:
            fallback = self.inventory or training.session.state.names("senses")[0]
            return GlossScorer(training, spaces, lexicon.inventory or fallback)
        transform = training.transform(self.transform, spaces[0])
        if self.name == "knn":
            return NearestUses(transform, self.neighbors or NEIGHBORS)
        return NearestMean(transform)


def summed(spaces: Sequence[Space]) -> str:
    return f"the sum of layers {format_layers(space.layer for space in spaces)}"


def check_inventory(state: State, needed_for: str) -> None:
    if not state.names("senses"):
        raise QueryError(
            f"{needed_for} needs an inventory, and the store has none. Add your own dictionary, or "
            f"WordNet: {call('add_inventory', path='wordnet')}"
        )


def _top_layers(state: State, model: str, corpora: Sequence[str | None]) -> list[Space]:
    """The highest layer and the three below it, of those stored for most of the corpora's words."""
    rows: Counter[int] = Counter()
    for layer in state.stored_layers(model):
        files = state.spaces[Space(model, layer)]
        rows[layer] = sum(file.rows for file in files if file.partition.corpus in corpora)
    full = [layer for layer, count in rows.items() if count == max(rows.values())]
    return [Space(model, layer) for layer in full if layer > full[-1] - SUMMED_LAYERS]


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

    def default_language(self, session: Session) -> str | None:
        """For text that states none: the only one of the dictionary and corpora, unless English."""
        stated = inventory_languages(session)
        of_inventory = [stated[name] for name in stated if self.inventory in (None, name)]
        languages = {*filter(None, of_inventory), *languages_of(session, None)}
        is_clear = len(of_inventory) == len(languages) == 1 and languages != {"en"}
        return languages.pop() if is_clear else None

    def default_method(self, session: Session) -> Literal["best", "centroid"]:
        """The dictionary answers, unless the senses that the user names are of another scheme."""
        state = session.state
        if not state.names("senses"):
            return "centroid"
        if state.default and state.encoder(self.model or state.model().name).source is None:
            return "centroid"
        if self.train or self.labels or self.train_where:
            corpus = training_corpus(session, self.train, self.labels)
            side = Selection(corpus, self.train_where, self.labels)
            if not Method("best").shares_senses_with_inventory(session, side):
                return "centroid"
        return "best"

    def training(self, session: Session, method: Method) -> Training:
        named = Selection(self.train, self.train_where, self.labels)
        corpus, model = method.training_corpus(session, named), self.model
        if model is None and method.is_best and session.state.default is None:
            # The store has no vectors, so the language chooses the model.
            stated = inventory_languages(session)
            languages = {self.language or stated[n] for n in stated if self.inventory in (None, n)}
            model = (ENGLISH_MODEL if languages == {"en"} else MULTILINGUAL_MODEL).name
        spaces, *others = method.runs(session.state, model, self.layers, [corpus])
        if others:
            raise InputError("Fresh text is read in one model and layer. Give just one of each.")
        return Training(session, replace(named, corpus=corpus) if corpus else None, spaces)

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
        if self.inventory is None and len(languages) > 1:
            # The training corpus may suit only another of the inventories.
            return replace(self, inventory=inventory).for_tagging(session)
        return training, inventory, self.language or languages[inventory]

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
