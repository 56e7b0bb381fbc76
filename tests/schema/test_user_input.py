import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sensebase import InputError, QueryError
from sensebase.errors import check_count
from sensebase.schema.layers import format_layers, parse_layers
from sensebase.schema.passages import parse_marked
from sensebase.schema.quoting import condition, literal


@pytest.mark.parametrize(
    ("given_layers", "expected"),
    [
        (-1, (12,)),
        ("-1", (12,)),
        ("12, 8", (8, 12)),
        ("9-12", (9, 10, 11, 12)),
        ("-2--1,0", (0, 11, 12)),
        ([12, -1, 3], (3, 12)),
        ("all", tuple(range(13))),
    ],
)
def test_layers(given_layers, expected):
    assert parse_layers(given_layers, model="m", highest=12) == expected
    assert parse_layers(format_layers(expected), model="m", highest=12) == expected


@pytest.mark.parametrize("layers", [13, -14, "9-13", "12-9", "", "top", [], [1.5]])
def test_bad_layers(layers):
    with pytest.raises(InputError, match="ayer"):
        parse_layers(layers, model="m", highest=12)


@pytest.mark.parametrize(
    ("marked", "text", "start", "end"),
    [
        ("bank by the [bank].", "bank by the bank.", 12, 16),
        ("It [ took place ] here", "It  took place  here", 4, 14),
        (r"\[1\] 🦩 [bank]", "[1] 🦩 bank", 6, 10),
    ],
)
def test_marked_word(marked, text, start, end):
    passage = parse_marked(marked)
    assert (passage.text, list(passage.spans)) == (text, [(start, end, 0)])


@pytest.mark.parametrize("marked", ["no mark", "an [] empty one", "[two] [marks]", "[open"])
def test_exactly_one_word_must_be_marked(marked):
    with pytest.raises(InputError, match="marked"):
        parse_marked(marked)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text() | st.text("'\"\\\0-;$?"))
def test_a_literal_is_only_ever_its_text(text):
    assert duckdb.sql(f"SELECT {literal(text)}").fetchall() == [(text,)]


@pytest.mark.parametrize("where", ["true) OR (true", "true; SELECT 1", "1 UNION SELECT 2", ""])
def test_a_condition_cannot_reshape_the_query(where):
    with pytest.raises(QueryError, match="not a SQL condition"):
        condition(where)


def test_a_comment_ends_with_its_condition():
    assert duckdb.sql(f"SELECT {condition('true -- why')} AND false").fetchall() == [(False,)]


@pytest.mark.parametrize("value", [0, 1.0, True, "2", None])
def test_a_count_is_a_whole_number(value):
    check_count("k", np.int64(1))
    with pytest.raises(InputError, match=r"k= is .*\. Give a whole number, 1 or more"):
        check_count("k", value)
