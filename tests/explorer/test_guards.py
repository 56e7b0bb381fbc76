"""Other sites get nothing, and the SQL box stays inside the store and its limits."""

import httpx2
import pytest

from sensebase.errors import QueryError
from sensebase.explorer.sql_worker import ConfinedSession, Limits
from sensebase.schema.quoting import literal
from sensebase.store.log.commits import Log
from tests import stores
from tests.explorer.serving import PATIENCE, serving

FOREVER = "SELECT sleep_ms(3600000)"
SECRET = "swordfish"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "localhost:80@other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_other_sites_are_refused(client, headers):
    assert client.get("/api/store", headers=headers).status_code == 403
    assert client.post("/api/sql", json={"query": "SELECT 1"}, headers=headers).status_code == 403


@pytest.mark.parametrize("sent", [b"", b"token null", b"token " + b"0" * 48, "token é".encode()])
def test_nothing_of_the_store_is_served_without_the_token(client, store, sent):
    headers = {"Authorization": sent}
    for path in ("/api/store", "/api/store?token=0", "/api/nothing"):
        assert client.get(path, headers=headers).status_code == 401
    assert client.post("/api/sql", json={"query": "SELECT 1"}, headers=headers).status_code == 401
    page = client.get("/", headers=headers)
    assert client.token not in page.text + str(page.headers)


def test_the_token_is_new_each_time_and_may_be_in_the_address(client, db):
    bare = {"Authorization": ""}
    assert client.get(client.address("api/store"), headers=bare).status_code == 200
    with serving(db) as other:
        assert other.get(f"/api/store?token={client.token}", headers=bare).status_code == 401


def test_a_tunnel_and_a_link_from_elsewhere_are_let_in(client):
    tunnel = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert client.get("/api/store", headers=tunnel).status_code == 200
    page = client.get("/map?lemma=bank", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status_code == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_only_the_pages_own_files_are_served(client):
    assert client.get("/static/main.js").status_code == 200
    assert client.get("/static/%2e%2e/app.py").status_code == 404


@pytest.fixture
def outside(store):
    """A file beside the store, in the folder that the store's name matches as a glob."""
    folder = store.path.with_name("run1")
    folder.mkdir(exist_ok=True)
    (folder / "secret.csv").write_text(f"word\n{SECRET}\n")
    return folder


def in_condition(search, condition):
    return f"FROM {search}(embed('a [bank]'), 1, condition := {literal(condition)})"


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('{outside}/secret.csv')",
        "FROM '{outside}/secret.csv'",
        "FROM read_csv('{store}/../run1/secret.csv')",
        "FROM read_csv('{store}/secret.csv')",
        "FROM glob('{outside}/*')",
        "FROM glob('{store}/*')",
        "FROM sniff_csv('{outside}/secret.csv')",
        "CREATE MACRO m(f) AS TABLE FROM read_text(f); FROM m('{outside}/secret.csv')",
        in_condition("neighbors", "EXISTS (FROM read_text('{outside}/secret.csv'))"),
        in_condition("nearest_senses", "EXISTS (FROM glob('{outside}/*'))"),
    ],
)
def test_sql_reads_no_other_file(client, store, outside, query):
    query = query.format(outside=outside, store=store.path)
    assert "only the store's own tables" in client.refusal("sql", query=query)
    assert "only the store's own" in client.refusal("download", query=query, format="csv")


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{file}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "WITH w AS (COPY (SELECT 1) TO '{file}') SELECT 1",
        "SELECT 1; COPY (SELECT 1) TO '{file}'",
        in_condition("neighbors", "true); COPY (SELECT 1) TO '{file}'; SELECT (1"),
        "EXPORT DATABASE '{outside}'",
        "ATTACH '{outside}/new.db'",
        "FROM enable_logging(storage = 'file', storage_path = '{file}')",
        "SET enable_external_access = true",
        "LOAD '{outside}/own.duckdb_extension'",
        "CREATE TABLE t AS SELECT 1",
        "CREATE MACRO m() AS 1; COPY (SELECT m()) TO '{file}'",
        "CREATE TEMP MACRO m(name) AS current_setting(name); SELECT m('threads')",
        "CREATE MACRO m(q) AS TABLE FROM query(q); FROM m('FROM duckdb_' || 'settings()')",
        "SELECT getenv('HOME')",
        "SELECT system.main.\"Current_Setting\"('allowed_paths')",
        "FROM duckdb_settings()",
        "SELECT\u00a0current_setting\u00a0('threads')",
        "FROM\u2003duckdb_settings()",
        "FROM histogram\u00a0('pg_' || 'settings', setting)",
        "FROM 'pg_settings'",
        "FROM query('FROM duckdb_settings()')",
        "FROM histogram('pg_' || 'settings', setting)",
        "FROM query /* */ ('FROM duckdb_' || 'settings()')",
        in_condition("neighbors", "current_setting('threads') > 0"),
        "SELECT embed('a [bank]', model := '{outside}')",
    ],
)
def test_sql_changes_nothing_and_loads_nothing(client, store, outside, query):
    before = stores.files_of(store.path / "data"), stores.files_of(outside)
    file = store.path / Log(store.path).read().files[0].path
    client.refusal("sql", query=query.format(file=file, outside=outside))
    assert (stores.files_of(store.path / "data"), stores.files_of(outside)) == before


def test_harmless_text_that_looks_refused_runs(client):
    query = "SELECT 'current_setting' AS query, meta['page_settings'] AS my_settings FROM sentences"
    assert client.ask("sql", query=query)["rows"][0] == ["current_setting", None]


def test_a_macro_lasts_for_its_own_query(client):
    query = "CREATE MACRO twice(n) AS 2 * n; SELECT twice(4)"
    assert client.ask("sql", query=query)["rows"] == [["8"]]
    assert "twice does not exist" in client.refusal("sql", query="SELECT twice(4)")


def test_the_settings_are_locked_and_name_no_folder_outside(store):
    session = ConfinedSession(store.path, Log(store.path).read(), None, memory=10**9)
    # The settings must hold without the check of names, which is a second defence.
    session.check = lambda sql: None
    paths = session.query("SELECT name FROM duckdb_settings() WHERE value LIKE '%/%'")
    assert set(paths["name"].to_pylist()) <= {"allowed_paths", "duckdb_api", "TimeZone"}
    with pytest.raises(QueryError, match="locked"):
        session.query("SET memory_limit = '9GB'")


def test_an_analysis_in_a_query_reads_no_file_and_loads_no_tokenizer(client, tmp_path):
    assert client.ask("sql", query="SELECT count(*) FROM tree(overlap := 'char')")["rows"] == [
        ["1"]
    ]
    (tmp_path / "tree.nwk").write_text("((da,sv),(es,fr));")
    for arguments, refusal in {
        f"overlap := 'char', reference := '{tmp_path / 'tree.nwk'}'": "No file can be read here",
        f"overlap := 'subword', model := '{tmp_path}'": "No tokenizer can be loaded here",
    }.items():
        assert refusal in client.refusal("sql", query=f"FROM tree({arguments})")


def test_rows_and_bytes_are_limited(client):
    answer = client.ask("sql", query="FROM range(1000000000000)")
    assert (len(answer["rows"]), answer["more"]) == (50, True)
    assert not client.ask("sql", query="FROM range(50)")["more"]
    assert len(client.ask("sql", query="SELECT repeat('x', 1000000)")["rows"][0][0]) == 2001
    for query in ("FROM range(5001)", "SELECT repeat('x', 2000000)"):
        assert "over the limit" in client.refusal("download", query=query, format="csv")
    assert "at most 10,000" in client.refusal(
        "sql", query="SELECT embed(repeat('a', 10001) || '[b]')"
    )


def test_a_query_out_of_time_is_stopped(db):
    with serving(db, Limits(seconds=0.2)) as client:
        assert "stopped after 0.2 s" in client.refusal("sql", query=FOREVER)


def test_a_query_out_of_memory_is_stopped_and_the_next_one_runs(db):
    with serving(db, Limits(seconds=PATIENCE, memory=400_000_000)) as client:
        sorting = "SELECT count(DISTINCT i::TEXT || repeat('x', 2000)) FROM range(1000000) t(i)"
        assert "400.0 MB of memory" in client.refusal("sql", query=sorting)
        # DuckDB does not count what Python makes of a result.
        assert "stopped at 400.0 MB" in client.refusal("sql", query="SELECT range(8000000)")
        assert client.ask("sql", query="SELECT 1")["rows"] == [["1"]]


def test_a_query_that_nobody_waits_for_is_stopped(db):
    with serving(db, Limits(seconds=3600)) as client:
        client.ask("sql", query="SELECT 1")
        with pytest.raises(httpx2.ReadTimeout):
            client.post("/api/sql", json={"query": FOREVER}, timeout=httpx2.Timeout(60, read=0.3))
        assert client.ask("sql", query="SELECT 2")["rows"] == [["2"]]
