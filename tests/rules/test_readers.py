"""Which read shows a write's thing."""

import pytest

from callsheet.catalog.tool_set import ToolSet
from callsheet.rules.readers import Pairing
from callsheet_connectors.spec import NamedReader


def tool(signature, *, is_read=False, **about):
    """A signature is a name and its arguments. `?` marks an optional one, and `=` gives its only value."""
    name, *arguments = signature.split()
    parts = [each.rstrip("?").partition("=") for each in arguments]
    properties = {each: {"enum": [only]} if only else {} for each, _, only in parts}
    required = [each.partition("=")[0] for each in arguments if not each.endswith("?")]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": is_read}, **about}


def pairing_of(write, reads, named=None, unasked=lambda _: True):
    listed = [tool(write), *(each if isinstance(each, dict) else tool(each, is_read=True) for each in reads)]
    tools = ToolSet("x", listed).tools
    pairing = Pairing(tools, {} if named is None else named, lambda each: each.declared_read_only and unasked(each))
    return pairing, tools.get(write.split()[0])


def reader_of(*arguments, **options):
    pairing, write = pairing_of(*arguments, **options)
    return (pair := pairing.of(write)) and pair.reader.name


@pytest.mark.parametrize(
    ("write", "reads", "reader"),
    [
        ("update_issue number title?", ["list_issues", "get_issue number"], "get_issue"),
        ("updateIssue number title?", ["getIssue number"], "getIssue"),
        ("delete_note id", ["fetch_note id", "get_user id"], "fetch_note"),
        ("write_file path content", ["get_file_info path", "read_text_file path head?"], "read_text_file"),
        ("edit_page id text", ["get_old_page id", "get_page id"], "get_page"),
        ("update_issue number", ["get_issue owner number"], None),
        ("set_theme name", ["get_theme"], None),
        ("send_mail id", ["get_mail id"], None),
        ("write_query query", ["read_query query"], None),
        ("issue_write method=update number", ["issue_read method=get number"], None),
    ],
)
def test_the_guess(write, reads, reader):
    assert reader_of(write, reads) == reader


def test_a_deprecated_read_comes_last_and_one_that_needs_approval_is_none():
    reads = [tool("read_file path", is_read=True, description="DEPRECATED: use the other."), "read_text_file path"]
    assert reader_of("write_file path content", reads) == "read_text_file"
    assert reader_of("write_file path content", reads[1:], unasked=lambda _: False) is None


def test_the_entry_overrides_the_guess():
    write, reads = "update_issue number title?", ["get_issue number", "show id"]
    assert reader_of(write, reads, False) is None and reader_of(write, reads, {"update_issue": None}) is None
    pairing, update = pairing_of(write, reads, {"update_issue": NamedReader("show", {"id": "number"})})
    assert pairing.target_of(update, {"number": 7, "title": "New"}).key == {"id": 7}
