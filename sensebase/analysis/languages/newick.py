"""Trees in Newick notation, and a known tree cut down to the languages at hand."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sensebase.analysis.languages.phylogeny import Tree, prune, quartet_distance
from sensebase.analysis.languages.translations import as_stored
from sensebase.errors import InputError
from sensebase.messages import abridged

_TOKEN = re.compile(
    r"""(?P<skipped>\s+)
      | (?P<length>:\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<quoted>'(?:[^']|'')*')
      | (?P<bare>[^\s()\[\]':;,]+)
      | (?P<mark>.)""",
    re.VERBOSE,
)
_DEEPEST = 200


def write_newick(tree: Tree) -> str:
    """The path between two leaves is as long as their distance. Support labels its clade."""

    def written(node: Tree) -> str:
        if not node.children:
            bare = re.fullmatch(r"[^\s()\[\]':;,_]+", node.name)
            return node.name if bare else "'" + node.name.replace("'", "''") + "'"
        branches = (f"{written(c)}:{(node.distance - c.distance) / 2:.6f}" for c in node.children)
        return f"({','.join(branches)})" + ("" if node.support is None else f"{node.support:.0f}")

    return written(tree) + ";"


def read_newick(text: str, source: str) -> Tree:
    """The shape and leaf names of one tree. Lengths, comments and clade labels are passed over."""
    open_clades: list[list[Tree]] = []
    node: Tree | None = None
    may_label = ended = False

    def fault(problem: str) -> InputError:
        return InputError(
            f"{source} is not a Newick tree: {problem}. It should read like ((da,sv),(es,fr));"
        )

    for token in _TOKEN.finditer(_without_comments(text)):
        kind, word = token.lastgroup, token[0]
        if kind == "skipped":
            continue
        if ended:
            raise fault(f"more follows its closing semicolon, at character {token.start() + 1}")
        if kind in ("quoted", "bare") and node is None:
            node = Tree(word.replace("_", " ") if kind == "bare" else word[1:-1].replace("''", "'"))
        elif (kind in ("quoted", "bare") and may_label) or (kind == "length" and node):
            pass
        elif word == "(" and node is None:
            open_clades.append([])
            if len(open_clades) > _DEEPEST:
                raise fault(f"it is nested more than {_DEEPEST} deep")
        elif word == "," and node and open_clades:
            open_clades[-1].append(node)
            node = None
        elif word == ")" and node and open_clades:
            siblings = open_clades.pop()
            node = Tree(children=(*siblings, node)) if siblings else node
        elif word == ";":
            ended = True
        else:
            raise fault(f"{word[:20]!r} is out of place at character {token.start() + 1}")
        may_label = word == ")"
    if node is None or open_clades:
        raise fault("a bracket is never closed" if open_clades else "it is empty")
    return node


def _without_comments(text: str) -> str:
    """Each [comment] as so many spaces. Comments may nest, and a quoted name may hold brackets."""
    kept: list[str] = []
    opened: list[int] = []
    is_quoted = False
    for character in text:
        kept.append(character)
        if character == "'" and not opened:
            is_quoted = not is_quoted
        elif character == "[" and not is_quoted:
            opened.append(len(kept) - 1)
        elif character == "]" and opened:
            start = opened.pop()
            if not opened:
                kept[start:] = " " * (len(kept) - start)
    return "".join(kept)


@dataclass(frozen=True)
class Reference:
    """`codes` gives the language code that each leaf's name stands for, as `de` for `deu`."""

    source: str
    tree: Tree
    codes: dict[str, str]

    def over(self, languages: Collection[str]) -> tuple[Tree, list[str]]:
        """The tree over those of the languages that it has, and notes on what either side lacks."""
        kept = {name: code for name, code in self.codes.items() if code in languages}
        counts = Counter(kept[leaf] for leaf in self.tree.leaves if leaf in kept)
        if twice := [code for code, count in counts.items() if count > 1]:
            raise InputError(f"{self.source} has {_some(twice)} more than once. Keep one of each.")
        pruned = prune(self.tree, kept)
        if pruned is None or len(counts) < 4:
            raise InputError(
                f"{self.source} has {len(counts)} of {_some(list(languages))}, and scoring needs "
                "four. Its leaves, which must be language codes, are "
                f"{_some(self.tree.leaves)}."
            )
        if quartet_distance(pruned, pruned) is None:
            raise InputError(
                f"{self.source} splits no four of {_some(list(counts))} into two pairs, so no tree "
                "can be wrong by it. Choose more languages."
            )
        notes = []
        if unused := [name for name in self.codes if name not in kept]:
            notes.append(
                f"The reference is pruned to the {len(counts)} shared languages, "
                f"without {_some(unused)}."
            )
        if unknown := [language for language in languages if language not in counts]:
            notes.append(
                f"The reference lacks {_some(unknown)}: the tree is pruned to the {len(counts)} "
                "shared languages for scoring."
            )
        return pruned, notes


def is_newick(text: str) -> bool:
    """Whether this is a tree itself, and not the name of its file."""
    return re.fullmatch(r"(?s)\s*\(.*[);]\s*", _without_comments(text)) is not None


def parse_reference(text: str, source: str) -> Reference:
    tree = read_newick(text, source)
    return Reference(source, tree, {leaf: _leaf_code(leaf) for leaf in tree.leaves})


def _leaf_code(leaf: str) -> str:
    # Newick reads the underscore of `deu_Latn` as a space.
    tag = leaf.replace(" ", "_")
    return leaf if as_stored(tag) == tag else as_stored(tag)


def _some(names: Sequence[str]) -> str:
    return abridged(names, 12)
