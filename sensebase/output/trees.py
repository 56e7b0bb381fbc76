"""Trees as text for a terminal, and as dendrograms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensebase.analysis.languages.phylogeny import Tree, write_newick
from sensebase.analysis.languages.tree import Trees
from sensebase.errors import QueryError
from sensebase.messages import printable
from sensebase.output import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TEXT_WIDTH = 48
_INK = "#555555"


def drawings(trees: Trees) -> tuple[str, ...]:
    """Each tree as text, with its title and its Newick."""
    return tuple(
        "\n".join([printable(clustering.title), draw_text(tree), write_newick(tree)])
        for tree, clustering in trees.dendrograms
    )


def draw_text(tree: Tree) -> str:
    """A line per leaf. Closer languages join further right, and support stands before its clade."""
    span = tree.distance - min(clade.distance for clade in tree.clades()) or 1.0

    def lines(node: Tree, start: int) -> list[tuple[str, str]]:
        """(branches from the column `start` on, leaf)."""
        if not node.children:
            return [("", node.name)]
        label = "" if node.support is None else f"{node.support:.0f}"
        to_scale = round(_TEXT_WIDTH * (tree.distance - node.distance) / span)
        stem = label.rjust(to_scale - start, "─")
        drawn = []
        for place, child in enumerate(node.children):
            last = place == len(node.children) - 1
            fork = stem + "┬" if place == 0 else " " * len(stem) + ("└" if last else "├")
            beside = " " * len(stem) + (" " if last else "│")
            below = lines(child, start + len(fork))
            drawn += [((beside if n else fork) + row, leaf) for n, (row, leaf) in enumerate(below)]
        return drawn

    rows = lines(tree, 0)
    width = max(len(row) for row, _ in rows) + 2
    return "\n".join(f"{row.ljust(width, '─')} {printable(leaf)}" for row, leaf in rows)


def draw_trees(trees: Trees) -> Figure:
    """A panel per tree. Languages that the reference groups together share a colour."""
    dendrograms, reference = trees.dendrograms, trees.reference
    if not dendrograms:
        raise QueryError(f"There is no tree to draw. {trees.notes[-1]}")
    height = 1.1 + 0.15 * len(dendrograms[0][0].leaves)
    width = 5.0 if len(dendrograms) == 1 else 3.2
    figure, panels = figures.panel_grid(len(dendrograms), size=(width, height))
    families = _families(reference, len(reference.leaves) // 2) if reference else []
    colours = {leaf: figures.colour(n) for n, family in enumerate(families) for leaf in family}
    for panel, (tree, clustering) in zip(panels, dendrograms, strict=True):
        _draw(panel, tree, clustering.best, colours)
        title = f"{clustering.title}\n{clustering.row['n']:,} rows"
        if reference:
            title += f", quartet distance {clustering.row['quartet_distance']:.2f}"
        figures.set_title(panel, title)
        panel.set_xlabel(clustering.axis)
    return figure


def _families(tree: Tree, most: int) -> list[list[str]]:
    """The largest clades that have at most so many leaves."""
    if len(tree.leaves) <= most:
        return [tree.leaves] if tree.children else []
    return [family for child in tree.children for family in _families(child, most)]


def _draw(panel: Axes, tree: Tree, best: float, colours: dict[str, str]) -> None:
    closest = min(clade.distance for clade in tree.clades())
    margin = 0.06 * (tree.distance - closest) or 0.01
    # Leaves drawn out to a similarity of 1 would squeeze every join into a corner.
    tips = best * (1 - closest + margin)

    def shade(node: Tree) -> str:
        shades = {colours.get(leaf, _INK) for leaf in node.leaves}
        return shades.pop() if len(shades) == 1 else _INK

    def place(node: Tree) -> tuple[float, float]:
        if not node.children:
            return tips, tree.leaves.index(node.name)
        x, ends = best * (1 - node.distance), [place(child) for child in node.children]
        for child, (end, y) in zip(node.children, ends, strict=True):
            panel.plot([x, end], [y, y], color=shade(child), linewidth=1.2)
        top, bottom = ends[0][1], ends[-1][1]
        panel.plot([x, x], [top, bottom], color=shade(node), linewidth=1.2)
        if node.support is not None:
            label, size = f"{node.support:.0f} ", figures.FONT_SIZE - 3
            panel.text(x, (top + bottom) / 2, label, ha="right", va="bottom", fontsize=size)
        return x, (top + bottom) / 2

    place(tree)
    panel.set_yticks(range(len(tree.leaves)), map(figures.plain, tree.leaves))
    panel.tick_params(axis="y", length=0, labelleft=False, labelright=True)
    for label, leaf in zip(panel.get_yticklabels(), tree.leaves, strict=True):
        label.set(color=colours.get(leaf, _INK), fontweight="bold")
    panel.spines["left"].set_visible(False)
    panel.set_xlim(best * (1 - tree.distance - margin), tips)
    panel.set_ylim(len(tree.leaves) - 0.3, -0.7)
    panel.locator_params(axis="x", nbins=5)
