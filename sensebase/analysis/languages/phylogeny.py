"""Rooted trees of languages: UPGMA, bootstrap support, and the quartet distance to a reference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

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
    from scipy.cluster.hierarchy import linkage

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
