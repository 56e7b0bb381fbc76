"""Choosing among a store's inventories, by name or by language."""

from sensebase.analysis.wsd.lexicon import Training
from sensebase.errors import QueryError
from sensebase.messages import call, option
from sensebase.store.log.pinned import ENGLISH_MODEL, MULTILINGUAL_MODEL
from sensebase.store.log.state import known
from sensebase.store.sql.session import Session


def inventory_languages(session: Session) -> dict[str, str | None]:
    """Of every inventory. A plain dictionary states none."""

    def read() -> dict[str, str | None]:
        stated = session.query("""
            SELECT inventory, 'en' AS language FROM senses WHERE category = 'noun.Tops'
                AND inventory NOT IN (SELECT inventory FROM synsets)
            UNION SELECT inventory, language FROM synsets
        """)
        languages = dict(zip(*(column.to_pylist() for column in stated.columns), strict=True))
        return {name: languages.get(name) for name in session.state.names("senses")}

    return session.keep("languages", None, read) if session.state.names("senses") else {}


def named_by_language(
    session: Session, inventory: str | None, language: str | None
) -> tuple[str | None, str | None]:
    """The inventory and the language, as far as either follows from the other."""
    if (inventory is None) == (language is None) or language == "en":
        return inventory, language
    languages = inventory_languages(session)
    if inventory is not None:
        return inventory, languages.get(inventory)
    matching = [name for name, spoken in languages.items() if spoken == language]
    return matching[0] if len(matching) == 1 else None, language


def model_for(session: Session, inventory: str | None, language: str | None) -> str | None:
    """The model to read fresh text with in a store that has no vectors. None in any other."""
    if session.state.default is not None:
        return None
    stated = inventory_languages(session)
    languages = (
        {language}
        if language
        else {stated.get(name) for name in stated if inventory in (None, name)}
    )
    return (ENGLISH_MODEL if languages == {"en"} else MULTILINGUAL_MODEL).name


def inventory_for(
    training: Training, inventory: str | None, language: str | None
) -> tuple[str, str | None]:
    """The one inventory to tag a text from, and the text's language if it is known.

    Of several that might serve, it is the one that lists most of the training senses.
    """
    session = training.session
    languages = inventory_languages(session)
    names = [known("inventory", inventory, list(languages))] if inventory else list(languages)
    if language is not None:
        if not (suited := [name for name in names if languages[name] in (language, None)]):
            stated = ", ".join(f"{name} is in {languages[name]}" for name in names)
            raise QueryError(
                f"The text is in {language}, and {stated}. Add a wordnet of its language: "
                + call("add_inventory", path="FILE")
            )
        names = suited
    if len(names) > 1:
        counted = session.query(
            "SELECT inventory, count(*) FROM senses"
            " WHERE sense IN (SELECT unnest(senses) FROM uses) GROUP BY inventory",
            {"uses": training.all_uses},
        )
        counts = dict(zip(*(column.to_pylist() for column in counted.columns), strict=True))
        # Outside English, the language says more than the corpus can.
        merits = {
            name: (
                language not in (None, "en") and languages[name] == language,
                counts.get(name, 0),
            )
            for name in names
        }
        # WordNet itself has every key of SemCor, and so wins over its successors.
        names.sort(key=merits.__getitem__, reverse=True)
        if merits[names[0]] == merits[names[1]]:
            raise QueryError(
                f"Several inventories could answer: {', '.join(names)}. Choose one with "
                f"{option('inventory')}."
            )
    return names[0], language or languages[names[0]]
