"""Trees in Newick notation, and a known tree cut down to the languages at hand."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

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


class Reference(NamedTuple):
    source: str
    tree: Tree

    def over(self, languages: Collection[str]) -> tuple[Tree, list[str]]:
        """The tree over those of the languages that it has, and a note if it lacks any."""
        # Newick reads the underscore of `deu_Latn` as a space.
        codes = [(leaf, as_stored(leaf.replace(" ", "_"))) for leaf in self.tree.leaves]
        counts = Counter(code for _, code in codes if code in languages)
        if twice := [code for code, count in counts.items() if count > 1]:
            raise InputError(f"{self.source} has {_some(twice)} more than once. Keep one of each.")
        pruned = prune(self.tree, {leaf: code for leaf, code in codes if code in languages})
        if pruned is None or quartet_distance(pruned, pruned) is None:
            raise InputError(
                f"{self.source} has {len(counts)} of {_some(languages)}, and splits no four of "
                "them into two pairs, so no tree can be wrong by it. Its leaves, which must be "
                f"language codes, are {_some(self.tree.leaves)}."
            )
        unknown = [language for language in languages if language not in counts]
        note = f"The reference lacks {_some(unknown)}, so only the other languages are scored."
        return pruned, [note] if unknown else []


def is_newick(text: str) -> bool:
    """Whether this is a tree itself, and not the name of its file."""
    return re.fullmatch(r"(?s)\s*\(.*[);]\s*", _without_comments(text)) is not None


def _some(names: Collection[str]) -> str:
    return abridged(list(names), 12)
