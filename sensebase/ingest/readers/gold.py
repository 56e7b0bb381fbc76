"""The answers that published sets keep apart from their text."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sensebase.ingest.readers.files import InputFile


def gold_file(file: InputFile) -> InputFile | None:
    """The file of answers that is read along with this one, if there is any."""
    # A file that was compressed alone is unpacked far from its neighbours.
    folders = [file.path.parent] if file.member else [file.path.parent, file.origin.parent]
    for place in _gold_places(file.path, file.options.reader):
        for folder in folders:
            if (path := Path(os.path.normpath(folder / place))).is_file():
                label = os.path.normpath(Path(file.label).parent / place)
                return replace(file, path=path, label=label)
    return None


def _gold_places(path: Path, reader: str | None) -> list[str]:
    """Paths from the file's own folder, the likeliest first."""
    match reader:
        case "raganato":
            return [f"{path.stem.removesuffix('.data')}.gold.key{end}" for end in (".txt", "")]
        case "dwug":
            # An archive from macOS may spell the folder's accents one way and the file's another.
            words = [unicodedata.normalize(form, path.parent.name) for form in ("NFC", "NFD")]
            return [f"../../clusters/{opt}{word}.csv" for opt in ("opt/", "") for word in words]
        case "wic" | "mcl-wic" if ".data" in path.name:
            return [".gold".join(path.name.rsplit(".data", 1))]
        case "senseval":
            return [f"{path.stem}.key", "key"] if ".eval" in path.name else [f"{path.stem}.key"]
        case "semeval2010" if path.parent.name in ("nouns", "verbs"):
            folders = ("../../keys", "../../evaluation/unsup_eval/keys", "../..", "..", ".")
            return [f"{folder}/all.key" for folder in folders]
        case "semeval2010":
            return ["all.key"]
    return []


class AnswerKey:
    """The gold senses of a file's instances, and the ids that have been `asked` about.

    A line of the key is an instance's id and its senses. DWUG's has a tab between the two.
    Senseval's starts with an item such as art.n, and may have `/weights` and a `!!` comment.
    """

    def __init__(self, file: InputFile) -> None:
        self._file, self._gold, reader = file, gold_file(file), file.options.reader
        self._senses: dict[str, tuple[str, ...]] = {}
        self.asked: set[str] = set()
        has_items = reader in ("senseval", "semeval2010")
        for number, line in self._gold.lines() if self._gold else ():
            fields = line.strip().split("\t") if reader == "dwug" else line.split()
            if has_items:
                fields = re.sub(r"!!.*|/[\d.]+(?!\S)", "", line).split()
                fields = fields[1:] or fields
            if not any(fields) or fields == ["identifier", "cluster"]:
                continue
            name, *senses = map(str.strip, fields)
            if self._gold and (not senses or (name in self._senses and not has_items)):
                reason = f"{name!r} {'is listed twice' if senses else 'has no sense key'}."
                raise self._gold.error(f"{reason} Give each id one line, with its keys.", number)
            self._senses[name] = tuple(dict.fromkeys(senses))

    def answers(self, name: str, own: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Those that the instance has in its `own` file come before the key's."""
        self.asked.add(name)
        if own:
            self._senses[name] = own
        return self._senses.get(name, ())

    def refuse_unasked(self, unread: Iterable[str] = ()) -> None:
        """`unread` has the ids that a limit kept the reader from asking about."""
        if self._gold and (strays := sorted(self._senses.keys() - self.asked - set(unread))):
            raise self._gold.error(
                f"it has keys for {len(strays):,} instances that {self._file.label} lacks, such "
                f"as {strays[0]!r}. Take both files from the same release."
            )

    def mention_unanswered(self) -> None:
        if count := len(self.asked - self._senses.keys()):
            self._file.warn(
                f"{count:,} of {len(self.asked):,} instances have no gold key in it or beside it. "
                "They are targets without a sense."
            )
