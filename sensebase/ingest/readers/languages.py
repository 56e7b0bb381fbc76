"""One code for each language, however a file or a user writes it."""

from __future__ import annotations

from functools import lru_cache

import langcodes

from sensebase.schema.errors import InputError


@lru_cache(maxsize=1024)
def language_code(tag: str) -> str | None:
    """The two-letter ISO code where one exists (`deu`, `de-AT` → `de`); None for no language."""
    try:
        language = langcodes.Language.get(tag.strip()).prefer_macrolanguage()
    except ValueError:
        return None
    if not language.is_valid() or language.language is None:
        return None
    # Corpora call written Norwegian both `nob` and `no`, and CLDR renames Tagalog.
    return {"nb": "no", "fil": "tl"}.get(language.language, language.language)


def checked_language(tag: str, where: str) -> str:
    code = language_code(tag)
    if code is None:
        raise InputError(
            f"{where}: {tag!r} is not a language code. Use an ISO 639 code, such as en or deu."
        )
    return code
