"""Rooted trees of languages: UPGMA, bootstrap support, Newick, and the distance to a reference."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import newick
import numpy as np
from scipy.cluster.hierarchy import linkage

from sensebase.analysis.languages.translations import as_stored
from sensebase.errors import InputError
from sensebase.messages import abridged
from sensebase.schema.arrays import Ids

# Averaging equal distances can change their last digits.
_TIE = 1e-12


@dataclass(frozen=True)
class Tree:
    """A leaf, which has a `name`, or a clade of two or more `children`.

    Attributes:
        distance: the mean distance between the children's leaves, where UPGMA joined them.
        support: the percentage of bootstrap trees that have this clade.
    """

    name: str = ""
    children: tuple[Tree, ...] = ()
    distance: float = 0.0
    support: float | None = None

    @cached_property
    def leaves(self) -> list[str]:
        return [leaf for child in self.children for leaf in child.leaves] or [self.name]

    def clades(self) -> Iterator[Tree]:
        """The nodes that are not leaves, parents first."""
        if self.children:
            yield self
            for child in self.children:
                yield from child.clades()


def upgma(names: Collection[str], distances: Mapping[tuple[str, str], float]) -> Tree:
    """Average-linkage clustering, on the mean of each pair's two directions."""
    # Sorted, so that ties break the same way in whatever order the names were given.
    order = sorted(names)
    condensed = [(distances[a, b] + distances[b, a]) / 2 for a, b in combinations(order, 2)]
    nodes = [Tree(name) for name in order]
    for first, second, distance, _ in linkage(np.maximum(condensed, 0), "average"):
        joined = sorted((nodes[int(first)], nodes[int(second)]), key=_largest_first)
        nodes.append(Tree(children=tuple(joined), distance=float(distance)))
    return nodes[-1]


def _largest_first(tree: Tree) -> tuple[int, str]:
    return -len(tree.leaves), min(tree.leaves)


def prune(tree: Tree, kept: Mapping[str, str]) -> Tree | None:
    """The tree over the leaves that are keys of `kept`, renamed to its values."""
    if not tree.children:
        return Tree(kept[tree.name]) if tree.name in kept else None
    children = tuple(filter(None, (prune(child, kept) for child in tree.children)))
    return replace(tree, children=children) if len(children) > 1 else next(iter(children), None)


def merge_ties(tree: Tree) -> Tree:
    """A UPGMA tree without the clades that join at their parent's distance, in arbitrary order."""
    children: list[Tree] = []
    for child in map(merge_ties, tree.children):
        tied = child.children and tree.distance - child.distance < _TIE
        children += child.children if tied else [child]
    return replace(tree, children=tuple(children))


def with_support(tree: Tree, replicates: Sequence[Tree]) -> Tree:
    """The tree with each clade's support. The root, which every tree has, gets none."""
    counts = Counter(frozenset(clade.leaves) for other in replicates for clade in other.clades())

    def supported(node: Tree) -> Tree:
        if not node.children:
            return node
        share = None if node is tree else 100 * counts[frozenset(node.leaves)] / len(replicates)
        return replace(node, children=tuple(map(supported, node.children)), support=share)

    return supported(tree) if replicates else tree


_UNRESOLVED = -1


def quartet_distance(tree: Tree, reference: Tree) -> float | None:
    """Of the sets of four leaves that the reference splits two and two, the share split otherwise.

    Roots play no part, and a random tree scores 2/3. The tree must have all the reference's
    leaves. None if the reference resolves no quartet.
    """
    names = reference.leaves
    ours, theirs = _shared_clades(tree, names), _shared_clades(reference, names)
    wrong = resolved = 0
    for a, b in combinations(range(len(names) - 2), 2):
        c, d = (places + b + 1 for places in np.triu_indices(len(names) - b - 1, 1))
        truth = _splits(theirs, a, b, c, d)
        known = truth != _UNRESOLVED
        resolved += int(known.sum())
        wrong += int((known & (_splits(ours, a, b, c, d) != truth)).sum())
    return wrong / resolved if resolved else None


def _shared_clades(tree: Tree, names: Sequence[str]) -> Ids:
    """For each two of the names, the number of clades that hold both."""
    members = np.array([np.isin(names, clade.leaves) for clade in tree.clades()], np.int64)
    members = members.reshape(-1, len(names))
    return members.T @ members


def _splits(shared: Ids, a: int, b: int, c: Ids, d: Ids) -> Ids:
    """0 for ab|cd, 1 for ac|bd, 2 for ad|bc. By the four-point condition, the largest sum wins."""
    sums = np.stack(
        [shared[a, b] + shared[c, d], shared[a, c] + shared[b, d], shared[a, d] + shared[b, c]]
    )
    return np.where(sums.max(axis=0) > sums.min(axis=0), sums.argmax(axis=0), _UNRESOLVED)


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
                f"{self.source} has {len(counts)} of {_some(languages)}. A score needs two "
                "pairs from separate branches, as in ((de,nl),(es,fr)). Choose more of its "
                f"leaves, which must be language codes: {_some(self.tree.leaves)}."
            )
        unknown = [language for language in languages if language not in counts]
        note = f"The reference lacks {_some(unknown)}, so only the other languages are scored."
        return pruned, [note] if unknown else []


def is_newick(text: str) -> bool:
    """Whether this is a tree itself, and not the name of its file."""
    return re.fullmatch(r"(?s)\s*\(.*[);]\s*", _without_comments(text)) is not None


def _some(names: Collection[str]) -> str:
    return abridged(list(names), 12)
