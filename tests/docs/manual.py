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


def shell_steps(text):
    """The words of each command in the `sh` and `console` blocks, and the output that is shown.

    A command may run over several lines. One in an `sh` block shows no output, which is None.
    """
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", text, re.DOTALL):
        lines = iter(block.replace("\\\n", "").removeprefix("$ ").splitlines(keepends=True))
        pending = ""
        for line in lines:
            pending += line
            try:
                words = shlex.split(pending, comments=True)
            except ValueError:
                continue
            pending = ""
            while words and re.match(r"[A-Z_]+=", words[0]):
                words.pop(0)
            if words:
                yield words, "".join(lines) if language == "console" else None
        assert not pending, f"A quote is never closed: {pending}"


def assert_shows(printed, shown):
    """The same words, and the same numbers but for another machine's rounding."""
    for ours, theirs in zip(printed.split(), shown.split(), strict=True):
        decimals = re.fullmatch(r"\d\.(\d\d\d?)", ours)
        is_close = decimals and abs(float(ours) - float(theirs)) < 2.5 / 10 ** len(decimals[1])
        assert ours == theirs or is_close, f"The page should show:\n{printed}"
