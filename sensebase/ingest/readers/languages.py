"""One code for each language, however a file or a user writes it."""

import re

from sensebase.schema.tags import language_code

_TAG = re.compile(r"([a-z]{2,3}|[A-Z]{2,3})([-_][A-Z][a-z]{3})?(?:[-_](?:[A-Z]{2}|\d{3}))?")
_ENDING = re.compile(
    r"\.(txt|text|csv|tsv|tab|jsonl?|ndjson|parquet|xlsx?|ods|conllup?|cupt)$", re.I
)
# Usual in the names of corpus files, and by accident the codes of languages.
_FILE_WORDS = {"all", "bpe", "dev", "doc", "new", "old", "raw", "ref", "src", "tgt", "tok", "val"}


def named_language(tag: str, *, rare: bool = False) -> str | None:
    """The language that a piece of a file or column name stands for, if any.

    Most three-letter words are the code of some language, so one that has no two-letter code
    counts only when `rare` is set or a script follows it (`ast_Latn`).
    """
    match = _TAG.fullmatch(tag)
    if match is None or match[1].lower() in _FILE_WORDS:
        return None
    code = language_code(tag)
    return code if code and (len(code) == 2 or rare or match[2]) else None


def split_language(name: str) -> tuple[str, str | None]:
    """A file's name without its language and ending, and that language.

    `train.de.tsv`, `train_de.txt` and `train.de` all give (`train`, `de`).
    """
    parts = _ENDING.sub("", name).split(".")
    for rare in (False, True):
        for at in reversed(range(len(parts))):
            if language := named_language(parts[at], rare=rare and len(parts) > 1 and at > 0):
                return ".".join(parts[:at] + parts[at + 1 :]), language
        words = re.split(r"[-_ ]", parts[-1])
        for rest, word in ((words[:-1], words[-1]), (words[1:], words[0])):
            if language := named_language(word):
                return ".".join([*parts[:-1], "-".join(rest)]), language
    return ".".join(parts), None


def stated_language(name: str) -> str | None:
    """The language of a file named like `news.de.txt`, `de_gsd-ud-dev` or `elexis-wsd-de_…`."""
    if published := re.match(r"([a-z]{2,3})_\w+-ud-|elexis-wsd-([a-z]{2})[_.]", name):
        return language_code(published[1] or published[2])
    parts = name.split(".")
    return named_language(parts[-2]) if len(parts) > 2 else None
