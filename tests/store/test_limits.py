import pytest

from sensebase import InputError, QueryError
from tests.stores import fill


@pytest.mark.parametrize("depth", [400, 900, 100_000])
def test_deeply_nested_json_is_refused_with_its_line(db, tmp_path, depth):
    (tmp_path / "deep.jsonl").write_text(f'{{"text": "A", "x": {"[" * depth}{"]" * depth}}}')
    with pytest.raises(InputError, match=r"deep\.jsonl, line 1"):
        db.ingest(tmp_path / "deep.jsonl", corpus="c")


def test_a_record_that_holds_itself_is_refused(db):
    record = {"text": "A"}
    record["x"] = record
    with pytest.raises(InputError, match="nested more than 300 deep"):
        db.ingest([record], corpus="c")


def test_a_huge_text_or_query_is_refused(db):
    fill(db)
    with pytest.raises(InputError, match="the limit is 200,000"):
        db.neighbors("A [bank]." + " word" * 1_000_000)
    condition = f"token_id IN ({'1, ' * 2_000_000}2)"
    for attempt in (
        lambda: db.sql(f"FROM tokens WHERE {condition}"),
        lambda: db.vectors(condition),
    ):
        with pytest.raises(QueryError, match="the limit is 1,000,000"):
            attempt()
