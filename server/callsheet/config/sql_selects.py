"""Whether SQL is one query that changes nothing, takes no lock, and calls only functions that are known to be pure."""

import re
from functools import lru_cache

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

DIALECTS = tuple(
    """athena bigquery clickhouse databricks duckdb hive mysql oracle postgres presto redshift snowflake spark sqlite
    trino tsql""".split()  # noqa: SIM905
)

_LONGEST_SQL = 50_000
_OPENINGS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN)
_ACTING = (
    *(exp.DML, exp.DDL, exp.Drop, exp.Command, exp.Into, exp.Lock, exp.PropertyEQ),
    *(exp.Hint, exp.WithTableHint, exp.QueryOption),
)
# Where a server and the parser could disagree on what is a string or a comment, the text is not vouched for.
_DOUBTFUL = re.compile(r"""\\['"`]|\r(?!\n)|\x00|\{#""")
_DOUBTFUL_COMMENT = re.compile(r";|/\*|\*/|^\S")
# The first two move a sequence on. T-SQL needs no semicolon before the rest, so the parser can take one for an alias.
_ACTING_WORDS = frozenset({"nextval", "setval"})
_STATEMENTS_OF_TSQL = frozenset(
    """begin checkpoint commit dbcc exec execute kill reconfigure revert rollback save setuser shutdown truncate use
    waitfor holdlock updlock xlock tablock tablockx""".split()  # noqa: SIM905
)
# By the parser's names for them, which cover the spellings of most dialects.
_PURE = frozenset(
    """
    and or xor case if cast try_cast convert collate exists coalesce nullif greatest least nvl2 decode_case typeof row
    count count_if sum total avg min max median mode stddev stddev_pop stddev_samp variance variance_pop corr
    any_value group_concat array_agg logical_and logical_or percentile_cont percentile_disc approx_distinct arg_max
    arg_min grouping row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value
    abs ceil floor round trunc sign sqrt cbrt power exp ln log mod pi sin cos tan asin acos atan atan2 rand
    safe_divide lower upper initcap length octet_length trim pad left right substring substring_index concat concat_ws
    replace repeat reverse translate split split_part str_position starts_with ends_with contains ascii chr hex unhex
    md5 sha sha2 format printf regexp_like regexp_i_like regexp_replace regexp_extract to_char to_number quote_ident
    current_date current_time current_timestamp current_datetime localtime localtimestamp now age extract date time
    datetime timestamp year quarter month week day hour minute second day_of_week day_of_month day_of_year last_day
    date_add date_sub datediff date_trunc timestamp_add timestamp_sub timestampdiff timestamp_trunc date_from_parts
    make_date make_interval time_to_str str_to_date str_to_time time_str_to_time unix_to_time time_to_unix julianday
    unixepoch unix_timestamp strftime ts_or_ds_to_date ts_or_ds_to_timestamp array array_size array_contains
    array_contains_all array_overlaps array_to_string string_to_array array_position cardinality explode unnest
    generate_series exploding_generate_series struct json_extract json_extract_scalar jsonb_extract
    jsonb_extract_scalar jsonb_contains json_type json_valid json_object json_array j_s_o_n_array j_s_o_n_object
    j_s_o_n_array_agg j_s_o_n_object_agg json_agg jsonb_agg json_each jsonb_each json_array_length jsonb_array_length
    json_array_elements jsonb_array_elements json_build_object jsonb_build_object json_group_array json_group_object
    row_to_json to_json to_jsonb parse_json to_tsvector to_tsquery plainto_tsquery current_database current_schema
    current_user current_version pragma_table_info
    """.split()  # noqa: SIM905
)


def is_a_select(sql: str, dialect: str) -> bool:
    return len(sql) <= _LONGEST_SQL and not _DOUBTFUL.search(sql) and _parses_as_a_select(sql, dialect)


@lru_cache(maxsize=64)
def _parses_as_a_select(sql: str, dialect: str) -> bool:
    language = Dialect.get_or_raise(dialect)
    try:
        tokens = language.tokenize(sql)
        if not _is_one_plain_statement(tokens, dialect):
            return False
        query = language.parser().parse(tokens, sql)[0]
        return isinstance(query, exp.Query) and all(map(_is_harmless, query.walk()))
    except (SqlglotError, RecursionError, ValueError):
        return False


def _is_one_plain_statement(tokens: list[Token], dialect: str) -> bool:
    if not tokens or tokens[0].token_type not in _OPENINGS:
        return False
    words = {token.text.lower() for token in tokens if token.token_type is not TokenType.STRING}
    if words & _ACTING_WORDS or (dialect == "tsql" and words & _STATEMENTS_OF_TSQL):
        return False
    has_doubtful_comment = any(_DOUBTFUL_COMMENT.search(comment) for token in tokens for comment in token.comments)
    return not has_doubtful_comment and all(token.token_type is not TokenType.SEMICOLON for token in tokens[:-1])


def _is_harmless(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Func):
        return not isinstance(node, _ACTING)
    is_qualified = (isinstance(node.parent, exp.Dot) and node.arg_key == "expression") or (
        isinstance(node.parent, exp.Table) and bool(node.parent.db)
    )
    names = [node.name] if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc) else node.sql_names()
    return not is_qualified and any(name.lower() in _PURE for name in names)
