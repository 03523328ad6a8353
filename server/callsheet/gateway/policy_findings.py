"""What `doctor` has to say of a policy and of the entries' filters: what matches nothing, and what to add."""

import glob
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from callsheet.catalog.refs import followed, listed
from callsheet.catalog.tool import Tool
from callsheet.config.model import CallerPolicy, PolicyRule, Settings
from callsheet.core.policy import Policy, matches
from callsheet.programs.program import CONNECTOR
from callsheet_connectors.connector import Connector

_MAX_SUGGESTED = 100
_MAX_DEPTH = 12
_DIALECT = re.compile(r"postgres|mysql|sqlite|duckdb|snowflake|bigquery|clickhouse|oracle|redshift|trino|databricks")
_OTHER_NAMES = {"pg": "postgres", "supabase": "postgres", "neon": "postgres", "maria": "mysql", "mssql": "tsql"}


def policy_warnings(settings: Settings, tools: Sequence[Tool], aside: str, *, knows_saved: bool) -> Iterator[str]:
    """`aside` is added to what may only seem to match nothing. A program can be saved at any time."""
    policies = {"policy": settings.policy} | {f"http.policies.{n}": p for n, p in settings.http.policies.items()}
    patterns = [("expose", pattern) for pattern in settings.expose]
    for place, policy in policies.items():
        for setting in ("deny", "ask", "read", "write", "repeat"):
            patterns += ((f"{place}.{setting}", pattern) for pattern in getattr(policy, setting, ()))
        patterns += ((f"{place}.rules[{number}]", rule.tool) for number, rule in enumerate(policy.rules))
        yield from _idle_rules(place, policy, tools)
    for place, pattern in patterns:
        is_judged = knows_saved or not pattern.startswith(f"{CONNECTOR}.")
        if is_judged and not any(matches((pattern,), tool.address) for tool in tools):
            yield f'{place}: "{pattern}" matches no tool{aside}. Patterns match exact addresses.'
    own = Policy(settings.policy)
    of_sql = [(tool, name) for tool in tools if (name := _argument_for_sql(tool))]
    if unruled := [_rule_for_selects(*each) for each in of_sql if not (own.is_read(each[0]) or own.has_rules(each[0]))]:
        yield (
            "These tools take SQL, so even a SELECT counts as a write. Check the dialect, and add to the list "
            f"`callsheet.policy.rules`: {', '.join(map(json.dumps, unruled[:_MAX_SUGGESTED]))}"
        )
    likely = (tool for tool in tools if own.may_mistake_for_a_write(tool) and not _argument_for_sql(tool))
    if addresses := [tool.address for tool in islice(likely, _MAX_SUGGESTED)]:
        yield (
            "These tools do not say whether they only read, so they count as writes. Their names suggest reads. Check "
            f'each, and add to `callsheet.policy` those that are: "read": {json.dumps([*own.base.read, *addresses])}'
        )


def filter_warnings(connector: Connector) -> Iterator[str]:
    remembered = connector.listing.remembered if connector.listing else {}
    for pattern in json.loads(remembered.get("idle_filters", "[]")):
        yield f'The tool filter of {connector.name} names "{pattern}", which matches no tool. Case matters.'
    listed = {tool["name"] for tool in connector.listing.tools} if connector.listing else connector.spec.paging
    for name in (name for name in connector.spec.paging if name not in listed):
        yield f'`paging` of {connector.name} names "{name}", which matches no tool.'


def _idle_rules(place: str, policy: CallerPolicy, tools: Sequence[Tool]) -> Iterator[str]:
    decided: set[str] = set()
    for number, rule in enumerate(policy.rules):
        own = [tool for tool in tools if matches((rule.tool,), tool.address)]
        if own and all(tool.address in decided for tool in own):
            yield f"{place}.rules[{number}] is never reached, since an earlier rule with no `args` has all its tools."
        for path in _strange_paths(rule, own):
            yield f'{place}.rules[{number}]: no tool that matches "{rule.tool}" has an argument "{path}".'
        decided.update(tool.address for tool in own if not rule.args)


def _strange_paths(rule: PolicyRule, tools: Sequence[Tool]) -> list[str]:
    schemas = [tool.input_schema for tool in tools] if rule.args else []
    return [path for path in rule.args if schemas and not any(_may_have(root, root, path, 0) for root in schemas)]


def _may_have(root: Mapping[str, Any], part: Any, path: str, depth: int) -> bool:
    schema = followed(root, part)
    if not path or depth > _MAX_DEPTH:
        return True
    forms = [each for key in ("anyOf", "oneOf", "allOf") for each in listed(schema.get(key))]
    inner = [(each, path) for each in (*forms, *filter(None, [schema.get("items")]))]
    properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    inner += ((each, path[len(name) + 1 :]) for name, each in properties.items() if f"{path}.".startswith(f"{name}."))
    is_open = schema.get("additionalProperties") or not (
        properties or inner or schema.get("type", "object") != "object"
    )
    return bool(is_open) or any(_may_have(root, each, rest, depth + 1) for each, rest in inner)


def _argument_for_sql(tool: Tool) -> str | None:
    if tool.is_generated or re.search("write|create|insert|update|delete|migrat", tool.name, re.IGNORECASE):
        return None
    properties = tool.input_schema.get("properties")
    names = [name for name in ("sql", "query", "statement") if isinstance(properties, dict) and name in properties]
    says_so = "sql" in names or re.search(r"SQL|SELECT|sql", f"{tool.name} {tool.description} {properties}")
    return names[0] if names and says_so else None


def _rule_for_selects(tool: Tool, argument: str) -> dict[str, Any]:
    about = f"{tool.address} {tool.description}".lower()
    others = (dialect for name, dialect in _OTHER_NAMES.items() if re.search(rf"\b{name}", about))
    dialect = found[0] if (found := _DIALECT.search(about)) else next(others, "postgres")
    return {"tool": glob.escape(tool.address), "args": {argument: {"selectsIn": dialect}}, "then": "read"}
