"""Cutting local paths down to their last part, since the folders above it may be private."""

import os
import re
from collections.abc import Mapping
from numbers import Real

from sensebase.messages import Call

_ROOT = r"(?:~[\w.-]*|[A-Za-z]:|file:/*|\\)?[/\\]"
_WHOLE_PATH = re.compile(rf"{_ROOT}|\.\.[/\\]")
# As in a condition that reads a file: token_id IN (FROM '/home/me/ids.csv').
_QUOTED_FOLDERS = re.compile(rf"""(?<=['"]){_ROOT}[^'"]*[/\\]""")
# A URL may hold a password before its host, and a signature after its path.
_URL = re.compile(r"(\w[\w+]+://)(?:[^/]*@)?([^?#]*).*", re.DOTALL)
_MOST_ITEMS = 20


def is_local_path(text: str) -> bool:
    return bool(_WHOLE_PATH.match(text))


def last_part(text: str) -> str:
    """The file's or folder's own name if the text is a local path, and otherwise the text."""
    return re.split(r"[/\\]", text.rstrip("/\\"))[-1] if is_local_path(text) else text


def recorded_command(call: Call | None) -> str | None:
    """A call as a commit records it: with no local folder, credential or data passed in memory."""
    if call is None:
        return None
    given = {name: value for name, value in call.arguments.items() if name != "progress"}
    arguments = (f"{name}={_recorded(value)}" for name, value in given.items())
    return f"{call.method}({', '.join(arguments)})"


def _recorded(value: object, *, is_nested: bool = False) -> str:
    if isinstance(value, str | os.PathLike):
        text = _QUOTED_FOLDERS.sub("", last_part(os.fsdecode(value)))
        return repr(url[1] + url[2] if (url := _URL.fullmatch(text)) else text)
    if value is None or isinstance(value, Real):
        return str(value)
    if isinstance(value, Mapping) and not is_nested and len(value) <= _MOST_ITEMS:
        pairs = (f"{_recorded(k)}: {_recorded(v, is_nested=True)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple | range) and not is_nested and len(value) <= _MOST_ITEMS:
        items = [_recorded(item, is_nested=True) for item in value]
        return "…" if "…" in items else f"[{', '.join(items)}]"
    return "…"
