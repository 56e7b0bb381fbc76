"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def section(name, title):
    """What stands under a heading, up to the next."""
    return re.search(rf"^##+ {re.escape(title)}\n(.*?)(?=^##|\Z)", text_of(name), re.S | re.M)[1]


def shell_commands(text):
    """The words of each command in the `sh` blocks. A command may run over several lines."""
    for block in blocks(text, "sh"):
        pending = ""
        for line in block.replace("\\\n", "").splitlines(keepends=True):
            pending += line
            try:
                words = shlex.split(pending, comments=True)
            except ValueError:
                continue
            pending = ""
            while words and re.match(r"[A-Z_]+=", words[0]):
                words.pop(0)
            if words:
                yield words
        assert not pending, f"A quote is never closed: {pending}"


def assert_shows(printed, shown):
    """The same words, and the same numbers but for another machine's rounding."""
    for ours, theirs in zip(printed.split(), shown.split(), strict=True):
        is_close = re.fullmatch(r"\d\.\d{3}", ours) and abs(float(ours) - float(theirs)) < 0.0025
        assert ours == theirs or is_close, f"The page should show:\n{printed}"
