"""A Python literal, or what Python prints for a database's rows, as a plain value. Nothing is evaluated."""

import ast
import base64
import datetime
import re
import warnings
from typing import Any

from callsheet_sandbox.worker.parsers.plain import MAX_DEPTH, duration_text, key_text, too_deep

# A confined worker cannot read the rules of a zone. The guest has them, and puts the offset in place of this.
_NAMED_ZONE = "\uffff[{zone}]{fold}"
_NAMES = {"true": True, "false": False, "null": None, "nan": float("nan"), "inf": float("inf")}
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
# The zones of pytz and pydantic are not printed as Python.
_ODD_ZONE = re.compile(rf"{_STRING}|tzinfo=(?:<(?:\w+ '([\w/+-]+)'[^<>]*|(UTC))>|TzInfo\(([-+]\d\d:\d\d)\))", re.DOTALL)
# asyncpg prints a row as <Record id=1 name='a'>.
_RECORD_PART = re.compile(rf"{_STRING}|(<Record )|(>)|(?<!,)( )(?=\w+=)", re.DOTALL)
_ANGLED = re.compile(rf"{_STRING}|(<(?!Record )[A-Za-z][^<>\n]{{0,200}}>)", re.DOTALL)
_WRAPPED_TEXT = ("Decimal", "Decimal128", "UUID", "ObjectId", "PosixPath", "IPv4Address", "IPv6Address")
_WRAPPED_SCALAR = re.compile(r"u?int\d+|Int64|float\d+|str_|bool_?")  # NumPy's and BSON's
_ROW = re.compile(r"(?!\w*(?:Error|Exception)$)[A-Z]\w*|dict|namespace")

warnings.filterwarnings("ignore", module="<unknown>")  # To show a doubtful escape, Python would import a module.


class UnknownObject(ValueError):
    """Its argument is an object as Python printed it, which has no certain plain value."""


def read(text: str) -> Any:
    """Raises SyntaxError or ValueError."""
    if "tzinfo=<" in text or "TzInfo(" in text:
        text = _ODD_ZONE.sub(_as_zone_info, text)
    if "<Record " in text:
        _refuse_angled(text)
        text = _RECORD_PART.sub(lambda found: (found[0], "Record(", ")", ", ")[found.lastindex or 0], text)
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        _refuse_angled(text)
        raise
    return _literal(tree.body, 0)


def _refuse_angled(text: str) -> None:
    if "<" in text and (printed := next((found[1] for found in _ANGLED.finditer(text) if found[1]), None)):
        raise UnknownObject(printed)


def _as_zone_info(found: re.Match[str]) -> str:
    return f"tzinfo=ZoneInfo({found[found.lastindex]!r})" if found.lastindex else found[0]


def _literal(node: ast.expr | None, depth: int) -> Any:
    match node:
        case _ if depth > MAX_DEPTH:
            raise too_deep()
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Constant(value=bytes(data)):
            return base64.b64encode(data).decode()
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Attribute(value=ast.Name(id="np"), attr="True_" | "False_" as name):
            return name == "True_"
        case ast.UnaryOp(op=ast.USub()) if type(number := _literal(node.operand, depth + 1)) in (int, float):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_literal(item, depth + 1) for item in items]
        case ast.Dict(keys=keys, values=items):
            pairs = zip(keys, items, strict=True)
            return {key_text(_literal(key, depth + 1)): _literal(item, depth + 1) for key, item in pairs}
        case ast.Call():
            try:
                return _object(node, depth)
            except (TypeError, OverflowError):
                raise ValueError from None
    raise ValueError


def _object(call: ast.Call, depth: int) -> Any:
    match _name_of(call.func), call.args:
        case name, [ast.Constant(value=str(text))] if name in _WRAPPED_TEXT:
            return text
        case str(name), [scalar] if _WRAPPED_SCALAR.fullmatch(name):
            return _literal(scalar, depth + 1)
        case "Timestamp" | "datetime64", [ast.Constant(value=str(text))]:
            # pandas prints the offset in the text, so its `tz` adds nothing.
            return re.sub(r"(:\d\d(?:\.\d+)?[-+]\d\d)(\d\d)$", r"\1:\2", text.replace(" ", "T", 1))
        case "date", _:
            return datetime.date(*map(_number, call.args)).isoformat()
        case "datetime" | "time" as kind, _:
            return _moment(datetime.datetime if kind == "datetime" else datetime.time, call)
        case "timedelta", _:
            return duration_text(_timedelta(call))
        case "set" | "frozenset", [] | [ast.Set()]:
            return _literal(call.args[0], depth + 1) if call.args else []
        case str(name), _ if _ROW.fullmatch(name) and (fields := _fields(name, call, depth + 1)) is not None:
            return fields
    raise UnknownObject(ast.unparse(call))


def _fields(name: str, call: ast.Call, depth: int) -> Any:
    """The fields of a row that names each of them once, or None."""
    pairs: list[tuple[str, ast.expr]] = []
    match call.args, call.keywords:
        case [], [_, *_]:
            pairs = [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
            count = len(call.keywords)
        case [ast.Dict() as mapping], []:
            return _literal(mapping, depth)
        case [ast.List(elts=items)], [] if "Dict" in name or name == "SON":
            for item in items:
                if isinstance(item, ast.Tuple) and len(item.elts) == 2:
                    pairs.append((key_text(_literal(item.elts[0], depth)), item.elts[1]))
            count = len(items)
        case _:
            return None
    fields = {key: _literal(value, depth) for key, value in pairs}
    return fields if len(fields) == count else None


def _name_of(node: ast.expr) -> str | None:
    """Without its module."""
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name() | ast.Attribute(), attr=name):
            return name
    return None


def _number(node: ast.expr) -> Any:
    if type(number := _literal(node, 0)) not in (int, float):
        raise ValueError
    return number


def _timedelta(call: ast.Call) -> datetime.timedelta:
    named = {str(keyword.arg): _number(keyword.value) for keyword in call.keywords}
    return datetime.timedelta(*map(_number, call.args), **named)


def _moment(kind: Any, call: ast.Call) -> str:
    named = {str(keyword.arg): keyword.value for keyword in call.keywords}
    zone = _zone(named.pop("tzinfo")) if "tzinfo" in named else None
    moment = kind(*map(_number, call.args), **{name: _number(value) for name, value in named.items()})
    if not isinstance(zone, str):
        return str(moment.replace(tzinfo=zone).isoformat())
    if kind is datetime.time:  # Without a day, a zone has no offset.
        return f"{moment.isoformat()}[{zone}]"
    return str(moment.isoformat()) + _NAMED_ZONE.format(zone=zone, fold=moment.fold)


def _zone(node: ast.expr) -> datetime.timezone | str | None:
    """A fixed offset, or the name of a zone."""
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    if not isinstance(node, ast.Call):
        if _name_of(node) in ("utc", "UTC"):
            return datetime.UTC
        raise ValueError
    match _name_of(node.func), [*node.args, *(keyword.value for keyword in node.keywords)]:
        case ("tzutc", []) | ("TzInfo", [ast.Name(id="UTC")]):
            return datetime.UTC
        case "ZoneInfo" | "Timezone", [ast.Constant(value=str(name))]:
            return name
        case "timezone" | "FixedOffsetTimezone", [ast.Call() as offset, *_] if _name_of(offset.func) == "timedelta":
            return datetime.timezone(_timedelta(offset))
        case "FixedOffsetTimezone" | "FixedOffset", [minutes, *_]:
            return datetime.timezone(datetime.timedelta(minutes=_number(minutes)))
        case ("tzoffset", [_, seconds]) | ("TzInfo", [seconds]):
            return datetime.timezone(datetime.timedelta(seconds=_number(seconds)))
    raise UnknownObject(ast.unparse(node))
