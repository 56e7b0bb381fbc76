"""Fonts for the scripts that matplotlib's own font lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def add_fallback_fonts(figure: Figure) -> list[str]:
    """Give the figure's text the installed fonts that it needs. Returns what none of them has."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    def absent(characters: set[str], path: str) -> set[str]:
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):
            # matplotlib's list of fonts is a cache, and outlives the files.
            return characters
        return {character for character in characters if not font.get_char_index(ord(character))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    lacking: set[str] = set()
    for text in texts:
        own = font_manager.findfont(text.get_fontproperties())
        lacking |= absent(set(text.get_text()) - {"\n"}, own)
    families = []
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        if not lacking:
            break
        # The Last Resort font has a box for every character.
        regular = entry.style == "normal" and entry.weight == 400
        if not regular or "lastresort" in entry.name.lower().replace(" ", ""):
            continue
        if (rest := absent(lacking, entry.fname)) != lacking:
            families.append(entry.name)
            lacking = rest
    for text in texts:
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return sorted(lacking)
