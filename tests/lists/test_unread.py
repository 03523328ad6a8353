"""When a plain call warns that its list has more."""

import json

import pytest

from callsheet.lists.unread import UnreadPages
from tests.lists.paged import ROWS, after, answered, if_more, numbered, rows, tool_of


def by_cursor(cursor=0, **_):
    return {"items": rows(cursor)} | if_more(cursor, nextCursor=after(cursor))


def by_number(page=1, **_):
    return numbered(page), {"x-total-count": 23}


CURSORS = [{}, *({"cursor": str(at)} for at in range(5, 23, 5))]
CASES = {
    "a cursor": ("cursor", by_cursor, [{}], True),
    "a total": ("page#", by_number, [{}], True),
    "a link": ("", lambda: (rows(0), {"link": '</rows?page=2>; rel="next"'}), [{}], True),
    "a flag": ("", lambda: {"data": rows(0), "has_more": True}, [{}], True),
    "a cursor by its plain name": ("cursor", lambda: {"feed": rows(0), "cursor": "x7"}, [{}], True),
    "reddit": ("after", lambda: {"data": {"children": rows(0), "after": "t3_x", "before": None}}, [{}], True),
    "solr": ("", lambda: {"response": {"numFound": 23, "docs": rows(0)}}, [{}], True),
    "fewer than asked for": ("cursor limit#", by_cursor, [{"limit": 100}], True),
    "one list of two is read on": ("cursor q", by_cursor, [*CURSORS, {"q": "x"}], True),
    "as many as asked for": ("cursor limit#", by_cursor, [{"limit": 5}], False),
    "a loop by cursor": ("cursor", by_cursor, CURSORS, False),
    "a loop by an unknown name": ("at", lambda at=0: by_cursor(at), [{"at": at} for at in range(0, 23, 5)], False),
    "pages in any order": ("page#", by_number, [{"page": page} for page in (5, 2, 1, 4, 3)], False),
    "a whole list": ("page#", lambda: {"items": ROWS, "total": 23}, [{}], False),
    "an echo": ("cursor", lambda cursor: {"items": rows(20), "cursor": cursor}, [{"cursor": "x7"}], False),
    "the ends of a last page": (
        "after",
        lambda: {"data": ROWS, "paging": {"cursors": {"before": "a1", "after": "z1"}}},
        [{}],
        False,
    ),
    "an order's price": ("", lambda: {"id": 7, "items": rows(0), "total": 1999}, [{}], False),
    "a token for later changes": ("pageToken", lambda: {"items": ROWS, "nextSyncToken": "x"}, [{}], False),
    "a text that was cut": ("", lambda: {"text": "Once", "truncated": True}, [{}], False),
}


@pytest.mark.parametrize(("parameters", "server", "calls", "warns"), CASES.values(), ids=CASES)
def test_a_call_warns_only_if_the_rest_of_its_list_is_left_unread(parameters, server, calls, warns):
    unread, tool = UnreadPages(), tool_of(parameters)
    for args in calls:
        body, headers = answered(server, args)
        unread.note_call(tool, args, json.dumps(body), headers, None)
    assert len(list(unread.warnings())) == warns
