"""Which arguments a rule matches, and which rule decides."""

import json
import posixpath
import unicodedata
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet.catalog.tool import Tool
from callsheet.config.load import load_config
from callsheet.config.model import CallerPolicy, ConfigError, PolicySettings
from callsheet.config.settings import settings_of
from callsheet.core.policy import Policy

SEND = Tool.from_listing("mail", {"name": "send"})
ABSENT = ...


def ruling_of(policy, args, tool=SEND):
    return policy.on(tool, args, lambda text: "STAND-IN" in text)


def matcher(condition, then="allow", path="to"):
    policy = Policy(PolicySettings(rules=[{"tool": "mail.*", "args": {path: condition}, "then": then}]))
    return lambda value: bool(ruling_of(policy, {} if value is ABSENT else {"to": value}).rule)


@pytest.mark.parametrize(
    ("condition", "value", "allows", "denies"),
    [
        ("*@example.com", "ana@example.com", True, True),
        ("*@example.com", "ANA@Example.com", False, True),
        ("*@example.com", "x@else.example, ana@example.com", False, True),
        ("*@example.com", "Ana <ana@example.com>, x@else.example", False, True),
        ("*@example.com", "ana@example.com\n", False, True),
        ("*@example.com", "x@else.example", False, False),
        ("*@example.com", ["ana@example.com", "bo@example.com"], True, True),
        ("*@example.com", ["ana@example.com", "x@else.example"], False, True),
        ("*@example.com", [], False, False),
        ("*@example.com", "STAND-IN", False, True),
        ("*@example.com", {"address": "ana@example.com"}, False, True),
        ("*@example.com", ABSENT, False, False),
        (["*@example.com", None], ABSENT, True, True),
        ("/notes/*", "/notes/a/b", False, True),
        ("/notes/**", "/notes/a/b.md", True, True),
        ("/notes/**", "/notes/é..md", True, True),
        ("/notes/**", "/notes/%2e%2e/etc", False, True),
        ("/etc/*", "/notes/../etc/passwd", False, True),
        ("/etc/*", "//./etc/passwd", False, True),
        ("*drop *", "BEGIN;\nDROP\tTABLE t", False, True),
        ("a?[b]", "a?[b]", True, True),
        ("a?", "ab", False, False),
        ("*a*a*a*a*b", "a" * 200_000, False, False),
        ({"min": 0, "max": 50}, 50, True, True),
        ({"min": 0, "max": 50}, -1, False, False),
        ({"max": 50}, "5", False, True),
        ({"max": 50}, True, False, True),
        ([1, "one"], 1.0, True, True),
        ([1, "one"], 2, False, False),
        (False, 0, False, True),
        (None, ABSENT, True, True),
        (None, "x", False, False),
        (None, None, False, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_condition_is_strict_to_allow_and_loose_to_deny(condition, value, allows, denies):
    assert (matcher(condition)(value), matcher(condition, "deny")(value)) == (allows, denies)


def test_a_path_goes_through_lists_and_sees_other_spellings():
    cheap, no_copy = matcher({"max": 5}, path="to.price"), matcher(None, path="to.bcc")
    assert cheap([{"price": 1}, {"price": 5}]) and not cheap([{"price": 1}, {}]) and not cheap('{"price": 1}')
    assert not cheap({"price": 1, "Price": 9}) and no_copy({}) and not no_copy({"BCC": "x"})


PIECES = [
    "..",
    ".",
    "/",
    "\\",
    "%2e",
    "%2F",
    "%252e",
    "%40",
    "@",
    ",",
    ";",
    " ",
    "\n",
    "\0",
    "．",
    "／",
    "＠",
    "，",
    "?",
    "#",
]
TRICKS = st.lists(st.sampled_from([*PIECES, "a", "b", "else.example", "%20"]) | st.characters(), max_size=5).map(
    "".join
)
TO_US, IN_NOTES, AT_OUR_SITE = map(matcher, ("*@example.com", "/notes/**", "https://*.example.com/**"))


def readings_of(text):
    decoded = unquote(unquote(text))
    return {text, decoded, unicodedata.normalize("NFKC", decoded)}


@settings(max_examples=1_000)
@given(TRICKS)
def test_no_allowed_value_holds_a_second_address_or_leaves_its_folder(trick):
    if TO_US(to := f"{trick}@example.com"):
        assert all(each.count("@") == 1 for each in readings_of(to))
        assert not any(sign in unicodedata.normalize("NFKC", to) for sign in ",; \n")
    if IN_NOTES(path := f"/notes/{trick}"):
        assert all(
            f"{posixpath.normpath(each.replace(chr(92), '/'))}/".startswith("/notes/") for each in readings_of(path)
        )
    if AT_OUR_SITE(url := f"https://{trick}.example.com/a") and trick.isascii() and not set(trick) & set("[]:"):
        assert urlsplit(url).hostname.endswith(".example.com")


def test_the_first_rule_decides_and_what_is_stricter_still_wins():
    rules = [{"tool": "mail.send", "args": {"to": "a"}, "then": "read"}, {"tool": "*", "then": "allow"}]
    base = PolicySettings(writes="deny", ask=["mail.*"], rules=rules)

    def outcome(to, base=base, **narrower):
        ruling = ruling_of(Policy(base, CallerPolicy(**narrower)), {"to": to})
        return ruling.is_read, ruling.verdict, ruling.rule

    assert (outcome("a"), outcome("b")) == ((True, "allow", "policy.rules[0]"), (False, "allow", "policy.rules[1]"))
    assert outcome("b", base.model_copy(update={"deny": ("mail.*",)})) == (False, "deny", "")
    assert outcome("b", writes="ask") == (False, "ask", "") and outcome("a", write=["*"]) == (False, "deny", "")
    assert outcome("b", rules=[{"tool": "*", "then": "deny"}]) == (False, "deny", "the caller's rules[0]")
    assert outcome("b", PolicySettings(writes="ask"), rules=[{"tool": "*", "then": "allow"}])[1] == "ask"


def test_a_default_that_is_filled_in_counts():
    schema = {"properties": {"to": {"default": "all"}}, "required": ["to"]}
    policy = Policy(PolicySettings(rules=[{"tool": "*", "args": {"to": "all"}, "then": "deny"}]))
    assert ruling_of(policy, {}, Tool.from_listing("mail", {"name": "send", "inputSchema": schema})).verdict == "deny"


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"tool": "a"}, "rules[0].then is missing"),
        ({"tool": "a", "then": "permit"}, "'allow', 'ask', 'deny' or 'read'"),
        ({"tool": "a", "arg": {}, "then": "deny"}, "Did you mean args?"),
        ({"tool": "a", "args": {"body": {"amount": 5}}, "then": "deny"}, "write a path such as body.amount"),
        ({"tool": "a", "args": {"n": {"max": "5"}}, "then": "deny"}, "numbers with no quotes"),
        ({"tool": "a", "args": {"n": {"min": 2, "max": 1}}, "then": "deny"}, "not above its `max`"),
        ({"tool": "a", "args": {"n": []}, "then": "deny"}, "empty list"),
        ({"tool": "a", "args": {"items.*.n": 1}, "then": "deny"}, "dotted path"),
        ({"tool": "a", "args": {"q": {"selectsIn": "pg"}}, "then": "read"}, "postgres"),
    ],
)
def test_a_rule_that_cannot_be_read_is_an_error(tmp_path, rule, said):
    with pytest.raises(ConfigError) as raised:
        settings_of({"policy": {"rules": [rule]}}, tmp_path)
    assert said in str(raised.value) and "callsheet.policy.rules[0]" in str(raised.value)


def test_a_caller_cannot_make_a_write_a_read(tmp_path):
    with pytest.raises(ConfigError, match=r"http\.policies\.ann\.rules\[0\]\.then"):
        settings_of(json.loads('{"http": {"policies": {"ann": {"rules": [{"tool": "*", "then": "read"}]}}}}'), tmp_path)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"policy": {"rules": [RULE]}}', "Move them"),
        ('{"callsheet": {"policy": {"rules": [RULE], "rules": []}}}', "stands twice"),
    ],
)
def test_a_rule_that_would_be_overlooked_is_an_error(tmp_path, text, said):
    (file := tmp_path / "config.json").write_text(text.replace("RULE", '{"tool": "*", "then": "deny"}'))
    with pytest.raises(ConfigError, match=said):
        load_config(str(file))
