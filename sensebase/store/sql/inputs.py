"""Which of the store's files a query may read, so that they are checked before it runs.

DuckDB ignores Parquet's checksums. Its plan is no guide either, because it leaves out files by
their statistics, which may be the damaged part. So this goes by the query's text, and errs on
the side of checking more.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from sensebase.schema.tables import TABLES, VECTOR_TABLES
from sensebase.store.files.checks import check_files, check_row_counts
from sensebase.store.log.entries import DataFile
from sensebase.store.log.state import State

Node = dict[str, Any]

_WORD = re.compile(r"\w+")
# The tables that each of our views and macros reads.
_TABLES_BEHIND = {
    "occurrences": ("tokens", "sentences"),
    "kwic": ("tokens", "sentences"),
    "sense_vectors": ("embeddings",),
    "label_history": ("labels",),
}
# As table functions, these have a table's name in an argument.
_NAMING_A_TABLE = {"histogram", "histogram_values", "query"}
# The views give these columns as constants, so they are known without reading a file.
_CONSTANT_COLUMNS = ("model", "layer", "pooling")


def check_inputs(connection: duckdb.DuckDBPyConnection, root: Path, state: State, sql: str) -> None:
    words = set(_WORD.findall(sql.lower()))
    indirect = {table for word in words for table in _TABLES_BEHIND.get(word, ())}
    # query_table takes a string, which the query may put together.
    if "query_table" in words:
        indirect |= TABLES.keys()
    elif words & _NAMING_A_TABLE:
        indirect |= words & TABLES.keys()
    for table in indirect | (words & TABLES.keys()):
        files = state.table_files(table)
        deleted = [file for file in state.deleted if file.partition.table == table]
        is_worth_parsing = table in VECTOR_TABLES and table not in indirect
        scans = _scans(connection, sql, table) if is_worth_parsing else None
        if scans is None:
            state.refuse_deleted(deleted)
            check_files(root, files)
        for select, alias in scans or ():
            state.refuse_deleted(_narrowed(deleted, select, alias))
            check = check_row_counts if _only_counts(select) else check_files
            check(root, _narrowed(files, select, alias))


def _scans(
    connection: duckdb.DuckDBPyConnection, sql: str, table: str
) -> list[tuple[Node, str]] | None:
    """Each SELECT that reads the table, with its alias there. None if that cannot be told."""
    try:
        with connection.cursor() as cursor:
            ((text,),) = cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
        nodes = list(_walk(tree := json.loads(text)))
    except (duckdb.Error, RecursionError):
        return None
    scans = [
        (node, (source["alias"] or table).lower())
        for node in nodes
        if node.get("type") == "SELECT_NODE"
        for source in _joined(node["from_table"])
        if source["table_name"].lower() == table
    ]
    mentions = sum(node.get("table_name", "").lower() == table for node in nodes)
    return scans if not tree["error"] and len(scans) == mentions else None


def _walk(value: object) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _walk(item)


def _joined(source: Node) -> Iterator[Node]:
    """The tables whose rows count for nothing unless they meet the WHERE clause."""
    if source["type"] == "BASE_TABLE" and not source.get("column_name_alias"):
        yield source
    elif (source.get("join_type"), source.get("ref_type")) == ("INNER", "REGULAR"):
        yield from _joined(source["left"])
        yield from _joined(source["right"])


def _only_counts(select: Node) -> bool:
    # Ordering by ALL, or by a name that the SELECT gives, reads no further column.
    names = [[item["alias"]] for item in select["select_list"] if item.get("alias")]
    keys = [order["expression"] for m in select["modifiers"] for order in m.get("orders", ())]
    others = [modifier for modifier in select["modifiers"] if "orders" not in modifier]
    others += [k for k in keys if k.get("column_names") not in names and not _is_all(k)]
    return select["from_table"]["type"] == "BASE_TABLE" and not any(
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE", "SUBQUERY")
        or node.get("column_names", ["layer"])[-1].lower() not in _CONSTANT_COLUMNS
        for node in _walk(select | {"modifiers": others})
    )


def _is_all(key: Node) -> bool:
    return key.get("class") == "STAR" and not key.get("expr")


def _narrowed(files: Sequence[DataFile], select: Node, alias: str) -> Sequence[DataFile]:
    """Less the files that a term such as `layer = 12` or `model IN ('a', 'b')` rules out."""
    where = select.get("where_clause") or {}
    for term in where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]:
        if term.get("type") == "COMPARE_EQUAL":
            column, values = term["left"], [term["right"]]
        elif term.get("type") == "COMPARE_IN" and "children" in term:
            column, *values = term["children"]
        else:
            continue
        *table, name = (part.lower() for part in column.get("column_names", [""]))
        literals = [value.get("literal", {}) for value in values]
        kind = "INTEGER" if name == "layer" else "STRING"
        is_ours = name in _CONSTANT_COLUMNS and table in ([], [alias])
        if is_ours and all(literal.get("kind") == kind for literal in literals):
            texts = [literal["text"] for literal in literals]
            wanted = {None, *(map(int, texts) if name == "layer" else texts)}
            files = [file for file in files if getattr(file.partition, name) in wanted]
    return files
