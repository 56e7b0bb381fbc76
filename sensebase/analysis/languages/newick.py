"""Trees in Newick notation, and a known tree cut down to the languages at hand."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import newick

from sensebase.analysis.languages.phylogeny import Tree, prune, quartet_distance
from sensebase.analysis.languages.translations import as_stored
from sensebase.errors import InputError
from sensebase.messages import abridged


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
    try:
        roots = newick.loads(_without_comments(text).strip())
        if len(roots) != 1:
            raise ValueError(f"it has {len(roots)} trees")
        return _as_tree(roots[0])
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source} is not a Newick tree: {error}. It should read like ((da,sv),(es,fr));"
        ) from None


def _as_tree(node: newick.Node) -> Tree:
    if children := tuple(map(_as_tree, node.descendants)):
        return Tree(children=children) if len(children) > 1 else children[0]
    if not node.name:
        raise ValueError("a leaf has no name")
    # Outside quotation marks, an underscore stands for a space.
    return Tree(node.unquoted_name if node.name.startswith("'") else node.name.replace("_", " "))


def _without_comments(text: str) -> str:
    """Each [comment] as so many spaces. A quoted name may hold brackets."""
    return re.sub(r"('[^']*')|\[[^\]]*\]", lambda match: match[1] or " " * len(match[0]), text)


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
                f"{self.source} has {len(counts)} of {_some(languages)}, and scoring needs "
                "four. Its leaves, which must be language codes, are "
                f"{_some(self.tree.leaves)}."
            )
        if quartet_distance(pruned, pruned) is None:
            raise InputError(
                f"{self.source} splits no four of {_some(counts)} into two pairs, so no tree "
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


def _some(names: Collection[str]) -> str:
    return abridged(list(names), 12)
