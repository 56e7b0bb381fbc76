import json
import math
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_rgba
from scipy.stats import binomtest

from sensebase import SensebaseError
from sensebase.analysis.lexicography.examples import clearest_first, readability
from sensebase.analysis.lexicography.shares import Share
from sensebase.output.figures import PALETTE
from sensebase.output.timeline import Timeline, draw_timelines, period_places
from sensebase.schema.arrays import unit_rows
from sensebase.schema.passages import parse_marked
from tests import stores
from tests.analysis.induction.planted import planted, store_uses
from tests.analysis.lexicography.graft import SIZES, give, store_graft


def test_collocates_have_their_logdice_and_are_no_function_words(db):
    store_graft(db, tagged=True)
    found = db.collocates("graft", k=50)
    first = {row["sense"]: row for row in reversed(found.to_pylist())}
    assert {sense: row["collocate"] for sense, row in first.items()} == {
        "plant": "stock",
        "bribery": "corruption",
        "surgery": "skin",
    }
    # Six of the 24 sentences of the first sense have twine, which occurs nowhere else.
    (twine,) = (row for row in found if row["collocate"] == "twine")
    assert (twine["n"], twine["log_dice"]) == (6, pytest.approx(14 + math.log2(12 / (24 + 6))))
    assert not {"the", "of", "and", "a", ".", "graft", "his"} & set(found["collocate"])
    assert "twine" not in db.collocates("graft", k=50, window=4)["collocate"]


def test_a_language_without_a_list_loses_its_common_words_and_repeats_count_once(db):
    # In Basque, baso is a wood or a glass. Only the first sense has da near it.
    texts = [f"Hau [baso] da, zuhaitz {n}." for n in range(8)]
    texts += [f"Hau [baso], ardo {n}, {'eta ' * 10}da." for n in range(8)]
    texts += ["Hau [baso] bera."] * 3
    records = [
        {"text": text, "lemma": "baso", "sense": "glass" if n > 7 else "wood", "language": "eu"}
        for n, text in enumerate(texts)
    ]
    store_uses(db, records, planted([8, 11])[0])
    assert db.collocates("baso", window=3)["collocate"] == ["ardo", "zuhaitz"]


def test_words_alike_are_those_near_the_senses_own_uses(db):
    words = {"bank": [0, 0, 0, 1, 1, 1], "shore": [0], "lender": [1], "the": [0], "cat": [2] * 9}
    kinds = [kind for own in words.values() for kind in own]
    records = [
        {"text": f"One [{word}].", "lemma": word, "sense": f"s{kind}"}
        for word, own in words.items()
        for kind in own
    ]
    store_uses(db, records, np.eye(8)[kinds] + np.random.default_rng(0).normal(0, 0.05, (18, 8)))
    assert db.profile("bank")["alike"] == [["shore"], ["lender"]]


def test_a_word_that_is_near_two_senses_names_only_the_nearer(db):
    points = [("bank", "a", [1, 0.7, 0])] * 2 + [("bank", "b", [0.7, 1, 0])] * 2
    points += [("shore", "c", [1, 0.8, 0])] + [("cat", "d", [0, 0, 1])] * 9
    records = [{"text": f"One [{word}].", "lemma": word, "sense": s} for word, s, _ in points]
    store_uses(db, records, np.array([vector for *_, vector in points]))
    assert db.profile("bank")["alike"] == [["shore"], []]


def test_an_entry_has_shares_and_a_timeline(db, ids, tmp_path):
    give(db, ids, SIZES)
    db.spread("graft", labels="mine", save="mine")
    found = db.profile("graft", labels="mine", bin=50, out=tmp_path / "entry.json")
    assert [(row["sense"], row["n"], row["guessed"]) for row in found] == [
        (sense, size, size - 5) for sense, size in SIZES.items()
    ]
    entry = json.loads((tmp_path / "entry.json").read_text())
    plant = entry["senses"][0]
    assert plant["share"] == 24 / 56
    assert plant["timeline"] == {"1800": 6, "1850": 12, "1950": 6, "2000": 0}
    assert {e["text"][e["start"] : e["end"]] for e in plant["examples"]} == {"graft"}
    assert {e["token_id"] for e in plant["examples"]} <= set(ids["plant"])
    # The four frames differ, and two sentences of one frame would say the same.
    assert len({e["text"].split()[-1] for e in plant["examples"]}) == 3


def test_a_word_without_senses_is_clustered_as_induce_does(db, ids):
    found, clusters = db.profile("graft"), db.induce("graft")["label"]
    assert found["n"] == [clusters.count(name) for name in found["sense"]] == [24, 20, 12]
    clusters = db.induce("graft", k=5)["label"]
    assert db.profile("graft", k=5)["n"] == [clusters.count(f"graft#{n}") for n in range(1, 6)]


def test_clusters_are_named_in_induce_and_on_the_map(db, ids):
    assert "near corruption, " in repr(db.induce("graft", save="found"))
    senses = db.plot("graft", labels="found", method="pca").senses
    assert [sense.gloss.split(",")[0] for sense in senses] == [
        "near stock",
        "near corruption",
        "near skin",
    ]


def test_a_good_example_is_whole_and_cut_out_of_its_passage(db):
    good = "They moored the boat at the far [bank] before the storm came."
    texts = [
        "the [bank] of",
        "A [bank] " + "and more " * 40 + "ended.",
        f"was late. {good} Then we",
    ]
    records = [{"text": text, "lemma": "bank", "sense": "river"} for text in texts]
    store_uses(db, records, planted([3])[0])
    assert db.profile("bank", examples=1)[0]["examples"] == [good]
    assert readability("他们在暴风雨来临之前把船停在了远处的河岸边。") == 1


def test_the_clearest_use_is_not_the_one_between_two_senses():
    # The second is at its group's middle, and the first is further from the other group.
    units = unit_rows(np.array([[1, 0], [1, 0.3], [1, 0.6], [0, 1]], np.float32))
    assert [own.tolist() for own in clearest_first(units, np.array([0, 0, 0, 1]))] == [
        [0, 1, 2],
        [3],
    ]
    assert clearest_first(units[:3], np.zeros(3, int))[0][0] == 1


def test_an_example_says_if_its_sense_is_a_guess(db, ids):
    give(db, ids, SIZES, 1)
    db.spread("graft", labels="mine", save="mine")
    found = db.profile("graft", labels="mine")
    given = {own[0] for own in ids.values()}
    examples = [
        e for sense in json.loads(found.render(".json"))["senses"] for e in sense["examples"]
    ]
    guessed = [example["token_id"] not in given for example in examples]
    assert [example["guessed"] for example in examples] == guessed
    attested = [use.guessed for sense in found.senses for use in sense.attestations.values()]
    for text in (found.render(".md"), found.render(".html"), repr(found)):
        assert text.count("(guessed)") - sum(attested) == sum(guessed) >= 6


def test_examples_are_cited_and_each_sense_is_dated(db, ids):
    db.annotate(meta={"Author": "Anon.", "Title": "Clippings"})
    give(db, {"plant": ids["plant"][1:], "bribery": ids["bribery"]}, ["plant", "bribery"], 2)
    # The uses of 2003 have neither sense, so their guesses are unlikely, and date nothing.
    db.spread("graft", labels="mine", save="mine")
    entry = db.profile("graft", labels="mine")
    plant, bribery = sorted(entry, key=lambda row: row["first_date"])
    assert (plant["first_id"], plant["first_date"]) == (ids["plant"][0], "1841")
    assert (bribery["first_date"], entry["last_date"]) == ("1968", ["1972", "1972"])
    assert set(bribery["citations"]) <= {"Anon., Clippings, 1968", "Anon., Clippings, 1972"}
    # The use of 1841 is only a guess, so the earliest that a person labelled is given too.
    lines = entry.render(".md").splitlines()
    first, labelled = [line for line in lines if re.match(r"First.* 18\d\d", line)]
    assert first.endswith("with twine. — Anon., Clippings, 1841 (guessed)")
    assert labelled.startswith("First labelled: ")
    assert labelled.endswith("— Anon., Clippings, 1855")
    assert plant["first_guessed"]
    assert "| 6 of 6 (100%, 61–100%), 6 guessed |" in next(x for x in lines if "| 1841" in x)


def test_of_uses_with_one_date_a_labelled_one_attests_the_sense(db, ids):
    chosen = {"bribery": ids["bribery"][4:], "surgery": ids["surgery"][4:]}
    give(db, chosen, ["bribery"], 2)
    give(db, chosen | {"plant": ids["plant"]}, ["surgery", "plant"], 1)
    db.spread("graft", labels="mine", save="mine")
    entry = db.profile("graft", labels="mine")
    _, bribery, surgery = (
        {end: use.token_id for end, use in sense.attestations.items()} for sense in entry.senses
    )
    assert bribery == {"first": ids["bribery"][4], "last": ids["bribery"][5]}
    assert surgery == {"first": ids["surgery"][4]}
    assert (entry["first_guessed"], entry["last_guessed"]) == ([False] * 3, [True, False, False])


@pytest.mark.parametrize(("n", "total"), [(1, 1), (0, 7), (9, 40), (999, 1000)])
def test_intervals_are_wilsons(n, total):
    expected = binomtest(n, total).proportion_ci(method="wilson")
    assert Share(n, total).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_only_none_is_nought_and_only_all_a_hundred():
    shares = Share(9, 40), Share(1, 300), Share(299, 300)
    assert [str(share).split("(")[1].split(",")[0] for share in shares] == ["23%", "<1%", ">99%"]


def test_a_timeline_shows_counts_intervals_guesses_and_gaps():
    shares = {"1800": Share(1, 1), "1810": Share(3, 4, 2), "1850": Share(0, 2)}
    (axes,) = draw_timelines({"": [Timeline("a", 0, shares)]}, "year").axes
    given, guessed = axes.containers
    assert [bar.get_center()[0] for bar in given] == pytest.approx([0, 1, 5])
    assert [(bar.get_y(), bar.get_height()) for bar in guessed] == [(1, 0), (0.25, 0.5), (0, 0)]
    assert axes.get_xticklabels()[0].get_text() == "1800\n1/1"
    assert axes.collections[0].get_segments()[0][:, 1] == pytest.approx([0.2065, 1], abs=1e-4)
    assert period_places(["1817", "1818", "1819", "1915"]) == [0, 1, 2, 4]


def test_change_draws_a_sense_in_the_colour_of_its_map(db, ids):
    # Colours go by the order of naming, which is here the reverse of that by size.
    for sense in reversed(SIZES):
        give(db, ids, [sense], 24)
    strips = db.change("graft", by="year", bin=100, labels="mine").figure.axes
    drawn = {axes.get_title("left").split()[-1]: axes.patches[0].get_fc() for axes in strips}
    assert drawn == dict(zip(reversed(SIZES), map(to_rgba, PALETTE), strict=False))


def test_a_heading_says_more_than_a_number(db, ids, tmp_path):
    (tmp_path / "senses.csv").write_text("lemma,sense,gloss\ngraft,3,a shoot set in a stock\n")
    db.add_inventory(tmp_path / "senses.csv")
    give(db, dict(zip(["3", "7", "surgery"], ids.values(), strict=True)), ["3", "7", "surgery"], 24)
    first, second, third = (sense.heading for sense in db.profile("graft", labels="mine").senses)
    assert (first, third) == ("a shoot set in a stock (sense 3)", "surgery")
    assert second.startswith("near corruption, ")


def test_markdown_escapes_no_more_than_it_must(db):
    store_uses(db, [{"text": "To the [bank].", "lemma": "bank", "sense": "a"}], planted([1])[0])
    found = db.profile("bank")
    assert "\n- To the **bank**. — c\n" in found.render(".md")
    with pytest.raises(SensebaseError, match=r"Choose from: \.md"):
        found.render("md")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("extension", [".md", ".html"])
def test_stored_text_stays_text(db, tmp_path, extension):
    odd = r"1. <script>x</script> *a* `b` \[c\](d) &amp; | the [bank] $x$."
    sense = "<i>_s_</i> #"
    store_uses(db, [{"text": odd, "lemma": "bank", "sense": sense, "year": sense}], planted([1])[0])
    found = db.profile("bank", out=tmp_path / f"entry{extension}")
    source = (tmp_path / f"entry{extension}").read_text("utf-8")
    page = Page(MarkdownIt().enable("table").render(source) if extension == ".md" else source)
    assert not page.tags & {"script", "i", "em", "a", "code", "ol"}
    assert parse_marked(found[0]["examples"][0]).text in page.text
    assert page.text.count(sense) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "entry.docx"}, "End it in .md, .html, .json"),
        ({"by": "yaer"}, "No sentence has the key 'yaer'"),
        ({"by": "corpus", "bin": 10}, "has a number or year"),
        ({"bin": 10}, "needs by="),
    ],
)
def test_a_mistake_is_named(db, options, cause):
    stores.fill(db)
    with pytest.raises(SensebaseError, match=cause):
        db.profile("bank", **options)


def test_a_sliced_entry_has_only_its_own_senses(db):
    senses = ["river", "river", "money"] * 2
    records = [
        {"text": f"A [bank] {n}.", "sense": s, "year": n // 3 + 1900} for n, s in enumerate(senses)
    ]
    store_uses(db, records, planted([3, 3])[0])
    entry = db.profile("bank")
    assert "money" not in entry[:1].render(".md")
    assert "| year | river |\n| --- | --- |\n" in entry[:1].render(".md")
    document = json.loads(entry[1:].render(".json"))
    assert (document["n"], [(s["sense"], s["n"]) for s in document["senses"]]) == (
        6,
        [("money", 2)],
    )
    assert "river" not in entry[:0]._repr_html_()
