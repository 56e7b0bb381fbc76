"""Trees in Newick notation."""

from __future__ import annotations

import re

from sensebase.analysis.languages.phylogeny import Tree
from sensebase.schema.errors import InputError

_TOKEN = re.compile(
    r"""(?P<skipped>\s+|\[[^\]]*\])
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

    for token in _TOKEN.finditer(text):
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
