import random
from itertools import combinations

import pytest

from sensebase import InputError
from sensebase.analysis.languages.phylogeny import (
    Tree,
    is_newick,
    prune,
    quartet_distance,
    read_newick,
    upgma,
    with_support,
    write_newick,
)
from sensebase.output.trees import draw_text

# The 5S ribosomal RNA distances among five bacteria that textbooks use to teach UPGMA.
RNA = {"ab": 17, "ac": 21, "ad": 31, "ae": 23, "bc": 30, "bd": 34, "be": 21, "cd": 28, "ce": 39}
RNA["de"] = 43


def parse(text):
    return read_newick(text, "the text")


def shape(tree):
    return frozenset(map(shape, tree.children)) or tree.name


def rna_tree(names="abcde", lean=0):
    forward = {(a, b): distance + lean for (a, b), distance in RNA.items()}
    return upgma(names, forward | {(b, a): distance - lean for (a, b), distance in RNA.items()})


def random_tree(names, rng, widest):
    nodes = [Tree(name) for name in names]
    while len(nodes) > 1:
        rng.shuffle(nodes)
        count = rng.randint(2, widest)
        nodes = [Tree(children=tuple(nodes[:count])), *nodes[count:]]
    return nodes[0]


def split_of(tree, four):
    """Two of the four that some clade holds without the others, and those others."""
    for clade in tree.clades():
        if len(inside := four & set(clade.leaves)) == 2:
            return {frozenset(inside), frozenset(four - inside)}
    return None


def test_upgma_gives_the_textbook_branch_lengths():
    assert write_newick(rna_tree()).replace("00000", "") == (
        "(((a:8.5,b:8.5):2.5,e:11.0):5.5,(c:14.0,d:14.0):2.5);"
    )


def test_upgma_averages_the_directions_and_ignores_the_order_given():
    assert rna_tree("edcba", lean=5) == rna_tree()


@pytest.mark.parametrize(
    "text",
    [
        "((a,b),c,d);",
        "((a,b),c,d)",
        " [a (comment)] ( (a:1e-3, b : .5)95:2[&&NHX:x=1],\r\n'c', d:-1)'the root':0.0;\n",
        "((((a),b))x,c,(d)y);",
    ],
)
def test_newick_in_its_usual_spellings(text):
    assert shape(parse(text)) == {frozenset("ab"), "c", "d"}


def test_awkward_names_survive_a_round_trip():
    names = ["it's", "a b", "a_b", "(x,y):1;", "[z]", "中文"]
    assert parse(write_newick(Tree(children=tuple(map(Tree, names))))).leaves == names
    assert parse("(Old_Norse,'it''s');").leaves == ["Old Norse", "it's"]


@pytest.mark.parametrize(
    "text",
    ["", "((a,b);", "(a,b));", "(a,,b);", "(a b,c);", "(a,b);(c,d);", "('a,b);", "a,b"],
)
def test_broken_newick_is_refused(text):
    with pytest.raises(InputError, match="the text is not a Newick tree"):
        parse(text)


def test_endless_nesting_is_refused():
    with pytest.raises(InputError, match="depth"):
        parse("(a," * 2000 + "b" + ")" * 2000)


def test_pruning_removes_the_nodes_left_with_one_child():
    pruned = prune(parse("(((a,b),c),(d,(e,f)));"), {"a": "a", "c": "c", "e": "E"})
    assert shape(pruned) == {frozenset("ac"), "E"}


@pytest.mark.parametrize(
    ("tree", "reference", "expected"),
    [
        ("((a,b),(c,d));", "(a,(b,(c,d)));", 0),
        ("((a,c),(b,d));", "((a,b),(c,d));", 1),
        ("(a,b,c,d);", "((a,b),(c,d));", 1),
        ("((a,c),b,(d,e));", "((a,b),c,(d,e));", 2 / 5),
        ("((a,b),c,(d,e));", "((a,b),c,d,e);", 0),
        ("((a,x),(b,(c,(y,d))));", "((a,b),(c,d));", 0),
        ("((a,b),(c,d));", "((a,b,c),d);", None),
    ],
)
def test_quartet_distances_by_hand(tree, reference, expected):
    assert quartet_distance(parse(tree), parse(reference)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_quartet_distance_agrees_with_looking_at_every_quartet(seed):
    rng, names = random.Random(seed), list("abcdefghijk")
    tree, reference = random_tree(names, rng, 2 + seed % 2), random_tree(names, rng, 4)
    resolved = [four for four in map(set, combinations(names, 4)) if split_of(reference, four)]
    wrong = [four for four in resolved if split_of(tree, four) != split_of(reference, four)]
    assert quartet_distance(tree, reference) == len(wrong) / len(resolved)


def test_support_counts_the_replicates_with_the_same_clade():
    others = ["(((b,a),e),(d,c));", "(((a,e),b),(c,d));", "(((a,b),c),(d,e));", "((a,b),(e,c,d));"]
    tree = with_support(rna_tree(), list(map(parse, others)))
    support = {"".join(clade.leaves): clade.support for clade in tree.clades()}
    assert support == {"abecd": None, "abe": 50, "ab": 75, "cd": 50}
    assert ")75:" in write_newick(tree)


def test_the_drawing_puts_joins_to_scale_and_support_before_them():
    pair = Tree(children=(Tree("a"), Tree("b\x1b")), distance=0.25, support=90)
    three = Tree(children=(pair, Tree("c")), distance=0.5)
    assert draw_text(Tree(children=(three, Tree("d")), distance=0.75)).split("\n") == [
        "┬" + "─" * 23 + "┬" + "─" * 21 + "90┬── a",
        "│" + " " * 23 + "│" + " " * 23 + "└── b\\x1b",
        "│" + " " * 23 + "└" + "─" * 26 + " c",
        "└" + "─" * 50 + " d",
    ]


@pytest.mark.parametrize("comment", ["[&rate=1]", "[it's (a), b; c]"])
def test_a_comment_may_stand_anywhere(comment):
    pieces = [
        "(",
        "(",
        "a",
        ":",
        "0.1",
        ",",
        "b",
        ")",
        "90",
        ":",
        "1e-2",
        ",",
        "'c[1]'",
        ",",
        "d",
        ")",
        ";",
    ]
    for place in range(len(pieces) + 1):
        text = "".join([*pieces[:place], comment, *pieces[place:]])
        assert is_newick(text)
        assert shape(parse(text)) == {frozenset("ab"), "c[1]", "d"}, text
