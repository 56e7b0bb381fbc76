"""The library's messages in the page's words. They name only what the page has."""

import re
from collections.abc import Mapping

from sensebase.database.commands import shell_command
from sensebase.messages import Call, Message, Remedy, in_sql

_PLACEHOLDERS = (None, True, "N", "NAME", "SET")

# Stands for an option that the page lacks. No text holds a lone surrogate.
_LACKED = "\udfff"
_IN_A_LIST = re.compile(rf"(?:,| and| or) {_LACKED}(?=[.,]| and | or )")
_ITS_SENTENCE = re.compile(rf"(?:^|(?<=[.?]) )(?:(?![.?] ).)*{_LACKED}.*?(?:[.?](?= |$)|$)")


def on_the_page(text: str, store: str, controls: Mapping[str, str]) -> str:
    """An option is named by its control's label. Advice about one that has none is left out."""

    def word(remedy: Remedy) -> str:
        if isinstance(remedy, Call):
            return shell_command(remedy, store)
        if (control := controls.get(remedy.name.replace("layers", "layer"))) is None:
            return _LACKED
        value = "exact" if (remedy.name, remedy.value) == ("exact", True) else remedy.value
        return f"“{control}”" if value in _PLACEHOLDERS else f"“{control}: {value}”"

    return _ITS_SENTENCE.sub("", _IN_A_LIST.sub("", Message(text).worded(word))).strip()


def in_the_sql_box(text: str, store: str) -> str:
    return Message(text).worded(
        lambda part: shell_command(part, store) if isinstance(part, Call) else in_sql(part)
    )
