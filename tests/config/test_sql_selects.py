"""What `selectsIn` takes for a query that only reads."""

import pytest

from callsheet.config.sql_selects import DIALECTS, is_a_select

EVERYWHERE = [
    "SELECT name, sum(total) FROM orders WHERE note = 'drop; it' GROUP BY 1;",
    "select a from t where a in (select b from u) and b is not null or c like 'x%' order by a desc -- Ana's (old)",
    "WITH recent AS (SELECT * FROM t) SELECT count(*), max(a), coalesce(b, 0), lower(c) FROM recent",
    "SELECT CASE WHEN a > 1 THEN round(avg(b), 2) END, cast(c AS int), row_number() OVER (ORDER BY a) FROM t",
    "SELECT a FROM t WHERE NOT EXISTS (SELECT 1 FROM u) UNION ALL SELECT length(trim(b)) FROM s.u JOIN v ON u.a = v.a",
]
SELECTS = [
    ("postgres", "SELECT date_trunc('day', at), now() - interval '1 day', to_char(at, 'YYYY'), a::text FROM t"),
    ("postgres", "SELECT data->>'a', string_agg(b, ','), json_agg(t), extract(year from at) FROM t WHERE a = ANY(b)"),
    ("postgres", "SELECT * FROM generate_series(1, 3), information_schema.tables WHERE a ILIKE 'x' AND b ~ 'y'"),
    ("mysql", "SELECT ifnull(a, 0), date_format(at, '%Y'), group_concat(b), curdate(), datediff(a, b) FROM `t`"),
    ("sqlite", "SELECT strftime('%Y', at), date('now'), substr(a, 1, 2), json_extract(b, '$.a'), instr(a, 'b') FROM t"),
    ("tsql", "SELECT TOP 5 getdate(), isnull(a, 0), len(b) FROM [t]"),
]
OTHERS = [
    *(("postgres", sql) for sql in ("", "SELECT (", "DELETE FROM t", "SELECT 1; DROP TABLE t", "SELECT 1; SELECT 2")),
    ("postgres", "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone"),
    ("postgres", "WITH a AS (SELECT 1) UPDATE t SET b = 1"),
    ("postgres", "SELECT * INTO copy FROM t"),
    ("postgres", "SELECT * FROM (SELECT * FROM t FOR UPDATE) AS locked"),
    ("postgres", "SELECT * FROM t FOR SHARE"),
    ("postgres", "EXPLAIN ANALYZE DELETE FROM t"),
    *(
        ("postgres", f"SELECT {call}")
        for call in ("nextval('s')", "pg_sleep(9)", "own.lower(a)", "* FROM own.count(1)")
    ),
    ("postgres", "SELECT count(*) FROM dblink('a', 'DROP TABLE t')"),
    ("postgres", "SELECT a FROM t ORDER BY set_config('a', 'b', false)"),
    ("postgres", r"SELECT 'a\'; DROP TABLE t; --'"),
    ("postgres", "SELECT 1 -- a\r; DROP TABLE t"),
    ("postgres", "SELECT " + "(" * 5_000 + "1" + ")" * 5_000),
    ("mysql", "SELECT 1 /*!50000 INTO OUTFILE '/tmp/a' */"),
    ("mysql", "SELECT * FROM t INTO OUTFILE '/tmp/a'"),
    ("mysql", "SELECT 1 /*M! , sleep(9) */"),
    ("postgres", "SELECT '{#', 1 {# , pg_sleep(9) #}"),
    ("mysql", "SELECT @a := 1"),
    ("mysql", "SELECT 1 --sleep(9)"),
    ("mysql", "SELECT * FROM t LOCK IN SHARE MODE"),
    ("sqlite", "SELECT load_extension('a')"),
    ("sqlite", "SELECT 1 /* /* */; DROP TABLE t; -- */"),
    ("tsql", "SELECT 1 SHUTDOWN"),
    ("tsql", "SELECT 1 DROP TABLE t"),
    ("tsql", "SELECT * FROM t WITH (UPDLOCK)"),
    ("tsql", "SELECT NEXT VALUE FOR s"),
    ("oracle", "SELECT s.NEXTVAL FROM dual"),
    ("duckdb", "SELECT * FROM read_csv('/etc/passwd')"),
    ("clickhouse", "SELECT * FROM url('http://127.0.0.1/', CSV)"),
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ordinary_queries_are_selects_in_every_dialect(dialect):
    assert [sql for sql in EVERYWHERE if not is_a_select(sql, dialect)] == []


def test_a_dialects_own_functions_are_known():
    assert [sql for dialect, sql in SELECTS if not is_a_select(sql, dialect)] == []


def test_whatever_could_act_is_no_select():
    assert [sql for dialect, sql in OTHERS if is_a_select(sql, dialect)] == []
