"""The rules for going from page to page, on answers in the forms that real APIs give."""

from itertools import count

import pytest

from tests.lists.paged import HERE, ROWS, after, if_more, more, numbered, rows, walked


def table(names, **cases):
    return pytest.mark.parametrize(names, cases.values(), ids=cases)


def link(page, origin=HERE):
    onward = f'<{origin}?page={int(page) + 1}>; rel="next", <{origin}?page=5>; rel="last"'
    return {"link": onward if int(page) < 5 else f'<{origin}?page=4>; rel="prev"'}


def page_address(page):
    return f"{HERE}?page={int(page) + 1}" if int(page) < 5 else None


def connection(start=0):
    edges = [{"node": row, "cursor": str(row["id"])} for row in rows(start)]
    return {"edges": edges, "pageInfo": {"hasNextPage": more(start), "endCursor": edges[-1]["cursor"]}}


def spring(page=0):
    about = {"totalElements": 23, "totalPages": 5, "last": page == 4, "number": page, "size": 5}
    return {"content": rows(5 * page), "pageable": {"offset": 5 * page, "sort": []}, "sort": [], **about}


def hal(page=0):
    links = {"self": {"href": HERE}} | if_more(5 * int(page), next={"href": page_address(page)})
    return {"_embedded": {"people": rows(5 * int(page))}, "_links": links, "page": {"totalElements": 23}}


def sentry(cursor=0):
    results = str(more(cursor)).lower()
    return rows(cursor), {"link": f'<{HERE}?cursor={int(cursor) + 5}>; rel="next"; results="{results}"'}


def fhir(at=0):
    onward = [{"relation": "next", "url": f"{HERE}?at={after(at)}"}] * more(at)
    return {"id": "b", "total": 23, "link": [{"relation": "self", "url": HERE}, *onward], "entry": rows(at)}


def with_a_gap(cursor="0"):
    if cursor == "5":
        return {"items": [], "nextToken": "05"}
    return {"items": rows(cursor), "nextToken": after(cursor)}


@table(
    "parameters, server, calls",
    github=("page# per_page#", lambda page=1: (numbered(page), link(page)), 5),
    github_search=(
        "page#",
        lambda page=1: ({"total_count": 23, "incomplete_results": False, "items": numbered(page)}, link(page)),
        5,
    ),
    gitlab=("page#", lambda page=1: (numbered(page), {"x-next-page": page + 1 if page < 5 else "", "x-page": page}), 5),
    link_behind_a_proxy=("page#", lambda page=1: (numbered(page), link(page, "http://inner:3000/rows")), 6),
    link_past_the_total=(
        "",
        lambda page=1: (numbered(page), {"link": f'<?page={int(page) + 1}>; rel="next"', "x-total-count": 23}),
        5,
    ),
    link_without_end=("", lambda page=1: (numbered(page), {"link": f'<?page={int(page) + 1}>; rel="next"'}), 7),
    sentry=("cursor", sentry, 5),
    stripe=(
        "starting_after",
        lambda starting_after=0: {"object": "list", "data": rows(starting_after), "has_more": more(starting_after)},
        5,
    ),
    stripe_search=(
        "page",
        lambda page="p0": {"data": rows(page[1:]), "has_more": more(page[1:]), "next_page": f"p{after(page[1:])}"},
        5,
    ),
    openai=(
        "after limit#",
        lambda after=0: {"data": rows(after), "last_id": str(rows(after)[-1]["id"]), "has_more": more(after)},
        5,
    ),
    flag_as_a_number=(
        "starting_after",
        lambda starting_after=0: {"data": rows(starting_after), "has_more": int(more(starting_after))},
        5,
    ),
    slack=(
        "cursor",
        lambda cursor=0: {
            "ok": True,
            "channels": rows(cursor),
            "response_metadata": {"next_cursor": after(cursor) or "", "warnings": ["x"]},
        },
        5,
    ),
    slack_by_number=(
        "page# count#",
        lambda page=1: {
            "ok": True,
            "files": numbered(page),
            "paging": {"count": 100, "total": 23, "page": page, "pages": 5},
        },
        6,
    ),
    count_that_echoes_the_size=(
        "start# count#",
        lambda start=0: {"elements": rows(start), "paging": {"start": start, "count": 100}},
        6,
    ),
    google=(
        "pageToken",
        lambda pageToken=0: (
            {"kind": "list", "files": rows(pageToken)} | if_more(pageToken, nextPageToken=after(pageToken))
        ),
        5,
    ),
    google_calendar=(
        "pageToken syncToken",
        lambda pageToken=0: (
            {"defaultReminders": [], "items": rows(pageToken)}
            | (if_more(pageToken, nextPageToken=after(pageToken)) or {"nextSyncToken": "s"})
        ),
        5,
    ),
    google_leaves_out_an_empty_array=(
        "pageToken",
        lambda pageToken=0: (
            {"files": rows(pageToken), "nextPageToken": str(int(pageToken) + 5)} if rows(pageToken) else {}
        ),
        6,
    ),
    jira=(
        "startAt# maxResults#",
        lambda startAt=0: {
            "startAt": startAt,
            "maxResults": 50,
            "total": 23,
            "issues": rows(startAt),
            "warningMessages": [],
        },
        5,
    ),
    jira_is_last=("startAt#", lambda startAt=0: {"isLast": not more(startAt), "values": rows(startAt)}, 5),
    bitbucket_server=(
        "start# limit#",
        lambda start=0: (
            {"size": 5, "isLastPage": not more(start), "values": rows(start)} | if_more(start, nextPageStart=start + 5)
        ),
        5,
    ),
    kubernetes=(
        "continue limit#",
        lambda **q: {
            "kind": "PodList",
            "metadata": {"continue": after(q.get("continue", 0)) or ""},
            "items": rows(q.get("continue", 0)),
        },
        5,
    ),
    odata=(
        "$skip#",
        lambda at=0: (
            {"@odata.count": 23, "value": rows(at)} | if_more(at, **{"@odata.nextLink": f"{HERE}?at={after(at)}"})
        ),
        5,
    ),
    odata_2=("", lambda at=0: {"d": {"results": rows(at)} | if_more(at, __next=f"{HERE}?at={after(at)}")}, 5),
    relative_address=("", lambda at=0: {"value": rows(at)} | if_more(at, nextLink=f"rows?at={after(at)}"), 5),
    drf=(
        "page#",
        lambda page=1: {"count": 23, "next": page_address(page), "previous": None, "results": numbered(page)},
        5,
    ),
    laravel=(
        "page#",
        lambda page=1: {
            "data": numbered(page),
            "links": {"next": page_address(page)},
            "meta": {"last_page": 5, "total": 23},
        },
        5,
    ),
    spring=("page# size#", spring, 5),
    hal=("page#", hal, 5),
    fhir=("", fhir, 5),
    salesforce=(
        "",
        lambda at=0: (
            {"totalSize": 23, "done": not more(at), "records": rows(at)}
            | if_more(at, nextRecordsUrl=f"/v1/query?at={after(at)}")
        ),
        5,
    ),
    twilio=(
        "Page#",
        lambda Page=0: {
            "calls": rows(5 * int(Page)),
            "next_page_uri": f"/v1/rows?Page={int(Page) + 1}" if int(Page) < 4 else None,
        },
        5,
    ),
    notion=(
        "body.start_cursor",
        lambda body={"start_cursor": 0}: {
            "results": rows(at := body["start_cursor"]),
            "next_cursor": after(at),
            "has_more": more(at),
        },
        5,
    ),
    hubspot=(
        "after limit#",
        lambda after=0: {"results": rows(after)} | if_more(after, paging={"next": {"after": str(int(after) + 5)}}),
        5,
    ),
    airtable=(
        "offset",
        lambda offset="i0": {"records": rows(offset[1:])} | if_more(offset[1:], offset=f"i{after(offset[1:])}"),
        5,
    ),
    dynamodb=(
        "ExclusiveStartKey",
        lambda ExclusiveStartKey={"k": 0}: (
            {"Items": rows(at := ExclusiveStartKey["k"]), "Count": len(rows(at))}
            | if_more(at, LastEvaluatedKey={"k": at + 5})
        ),
        5,
    ),
    cloudwatch=(
        "nextToken",
        lambda nextToken="0": {"events": rows(nextToken), "nextForwardToken": str(min(int(nextToken) + 5, 23))},
        6,
    ),
    elasticsearch=(
        "from# size#",
        lambda **q: {
            "_shards": {"total": 1},
            "hits": {"total": {"value": 23, "relation": "eq"}, "hits": rows(q.get("from", 0))},
        },
        5,
    ),
    total_that_is_a_lower_bound=(
        "from# size#",
        lambda **q: {"hits": {"total": {"value": 15, "relation": "gte"}, "hits": rows(q.get("from", 0))}},
        6,
    ),
    scim=(
        "startIndex# count#",
        lambda startIndex=1: {"schemas": ["s"], "totalResults": 23, "Resources": rows(startIndex - 1)},
        5,
    ),
    postgrest=("offset#", lambda offset=0: (rows(offset), {"content-range": f"{offset}-{offset + 4}/23"}), 5),
    wordpress=("page#", lambda page=1: (numbered(page), {"x-wp-total": 23, "x-wp-totalpages": 5}), 6),
    relay=("after first#", lambda after=0: connection(after), 5),
    relay_in_graphql=(
        "variables.after",
        lambda variables={"after": 0}: {"data": {"repository": {"issues": connection(variables["after"])}}},
        5,
    ),
    redis_scan=("cursor", lambda cursor=0: {"keys": rows(cursor), "cursor": after(cursor) or "0"}, 5),
    cursor_that_is_an_array=(
        "cursor",
        lambda cursor=(0,): {"items": rows(cursor[0]), "next_cursor": [cursor[0] + 5] if more(cursor[0]) else []},
        5,
    ),
    cursor_that_is_echoed=(
        "cursor",
        lambda cursor=0: {"items": rows(cursor), "cursor": cursor, "next_cursor": after(cursor)},
        5,
    ),
    empty_page_midway=("cursor", with_a_gap, 6),
    number_from_one=("page#", lambda page=1: numbered(page), 7),
    number_from_zero=("page#", lambda page=0: rows(5 * page), 6),
    number_as_text=("page", lambda page="1": numbered(page.strip()), 7),
    number_in_a_wrapper=(
        "params.page#",
        lambda params={"page": 1}: {"items": numbered(params["page"]), "has_more": params["page"] < 5},
        6,
    ),
    everything_without_a_number=("page#", lambda page=0: numbered(page) if page else ROWS, 7),
    truncated_on_every_page=(
        "page#",
        lambda page=1: {"tree": numbered(page) or None, "truncated": True, "total_count": 23},
        7,
    ),
    offset=("offset#", lambda offset=0: rows(offset), 6),
    no_sign=("", lambda: {"rows": ROWS}, 1),
    number_ignored_with_a_total=("page#", lambda page=1: (ROWS, {"x-total-count": 23}), 1),
)
def test_a_list_comes_whole_in_so_many_calls(parameters, server, calls):
    assert walked(parameters, server) == (ROWS, calls)


@table(
    "parameters, server, why",
    a_total=("", lambda: {"rows": rows(0), "total": 23}, "has 23 items, and gave 5"),
    a_flag=("", lambda: {"rows": rows(0), "has_more": True}, "no way"),
    a_cursor=("", lambda: {"rows": rows(0), "next_cursor": "x"}, "no way"),
    a_cursor_that_is_no_echo=("position", lambda: {"rows": rows(0), "cursor": "x7"}, "no way"),
    mediawiki=(
        "",
        lambda: {"continue": {"apcontinue": "F", "continue": "-||"}, "query": {"allpages": rows(0)}},
        "no way",
    ),
    a_next_of_unknown_form=("", lambda: {"rows": rows(0), "next": {"block": 7}}, "no way"),
    another_origin=("", lambda: {"rows": rows(0), "next": "https://other.example/rows?at=5"}, "origin"),
    number_ignored=("page#", lambda page=1: rows(0), "same page again"),
    link_to_itself=("", lambda at=0: (rows(at), {"link": '<?at=5>; rel="next"'}), "same page"),
    cursor_ignored=("cursor", lambda cursor=0: {"rows": rows(0), "next_cursor": "x"}, "same page again"),
    cursor_that_is_stuck=(
        "cursor",
        lambda cursor=0: {"rows": [] if cursor else rows(0), "next_cursor": "x", "has_more": True},
        "no way",
    ),
    empty_pages_without_end=("page#", lambda page=1: {"items": numbered(page), "incomplete_results": True}, "no way"),
    a_cap_on_results=(
        "page#",
        lambda page=1: {"total_count": 5000, "items": numbered(page)},
        "has 5,000 items, and gave 23",
    ),
    two_arrays=("", lambda: {"cats": rows(0), "dogs": rows(5)}, "which of cats, dogs"),
    text=("", lambda: "five rows", "no array"),
    an_error_midway=(
        "cursor",
        lambda cursor=0: {"ok": False, "error": "ratelimited"} if cursor else {"members": rows(0), "next_cursor": "5"},
        "no array",
    ),
    only_errors=("", lambda: {"data": None, "errors": [{"message": "No."}]}, "no array"),
)
def test_a_list_that_cannot_be_had_whole_says_why(parameters, server, why):
    assert why in walked(parameters, server)[0]


def odd(at=0):
    return {
        "a": rows(at),
        "b": rows(0),
        "m": {"go": after(at), "url": after(at) and f"{HERE}?at={after(at)}"},
        "total": 99,
    }


@table(
    "parameters, server, named",
    cursor=("at", odd, {"items": "a", "next": "m.go", "param": "at"}),
    address=("", odd, {"items": "a", "next": "m.url"}),
    cursor_for_the_usual_parameter=("cursor", lambda cursor=0: odd(cursor), {"items": "a", "next": "m.go"}),
    number=("p#", lambda p=1: numbered(p), {"param": "p"}),
    offset=("skipped#", lambda skipped=0: rows(skipped), {"param": "skipped"}),
    name_with_a_dot=(
        "at",
        lambda at=0: {"x.rows": rows(at), "x.go": after(at)},
        {"items": "x.rows", "next": "x.go", "param": "at"},
    ),
)
def test_the_entry_says_how_a_list_goes_on(parameters, server, named):
    assert walked(parameters, server, **named)[0] == ROWS


@table(
    "server, named, why",
    items=(lambda: {"rows": ROWS}, {"items": "row"}, "no array"),
    next=(lambda: {"rows": rows(0), "next_cursor": "5"}, {"next": "nextCursor", "param": "at"}, "no way"),
    another_origin=(lambda: {"rows": rows(0), "go": "https://other.example/rows?at=5"}, {"next": "go"}, "no way"),
)
def test_a_slip_in_the_entry_does_not_cut_a_list_short(server, named, why):
    assert why in walked("at", server, **named)[0]


@pytest.mark.parametrize("body", [[], None, {}, {"kind": "list"}, {"total": 0, "items": []}, {"resultSizeEstimate": 0}])
def test_an_empty_list_takes_one_call(body):
    assert walked("page#", lambda: body) == ([], 1)


@table("name, start", number=("page", 3), offset=("offset", 10), cursor=("cursor", "10"))
def test_a_walk_can_begin_midway(name, start):
    def server(page=None, offset=None, cursor=None):
        onward = {"next_cursor": after(cursor)} if cursor else {}
        return {"items": numbered(page) if page else rows(offset or cursor), "total": 23, **onward}

    assert walked(name if name == "cursor" else f"{name}#", server, {name: start})[0] == ROWS[10:]


def test_a_filter_that_is_echoed_is_no_cursor():
    def server(after, page=1):
        return {"items": numbered(page), "after": after}

    assert walked("after page#", server, {"after": "May"})[0] == ROWS


@pytest.mark.parametrize(("size", "args"), [(30, {}), (50, {"limit": 200}), (7, {"limit": 7}), (7, {"limit": "7"})])
def test_a_total_that_is_only_a_full_page_s_length_is_not_believed(size, args):
    many = [{"id": n} for n in range(63)]

    def server(page=1, limit=None):
        return (own := many[size * (page - 1) : size * page]), {"x-total-count": len(own)}

    assert walked("page# limit#", server, args)[0] == many


@pytest.mark.parametrize("key", ["id", "name"])
def test_the_first_page_is_known_again_though_its_items_have_changed(key):
    reads = count()

    def server(page=1):
        return [{key: row["id"], "views": next(reads)} for row in numbered(page)]

    assert [each[key] for each in walked("page#", server)[0]] == list(range(1, 24))


@table("own", one_id=([{"id": 1, "at": n} for n in range(23)]), texts=([f"topic{n}" for n in range(23)]))
@pytest.mark.parametrize("gives_all_at_first", [False, True])
def test_items_with_no_id_of_their_own_come_once_each(own, gives_all_at_first):
    assert walked("page#", lambda page=0: own if gives_all_at_first and not page else numbered(page, own))[0] == own


def test_equal_items_are_all_kept():
    own = [1, 1, 2, 3, 4, 4, 5, 1, 6, 7, 1]
    assert walked("offset#", lambda offset=0: rows(offset, own))[0] == own


@table("edit, whole", added=(lambda own: own.insert(0, {"id": 0}), True), removed=(lambda own: own.pop(0), False))
def test_a_colleague_s_edit_repeats_no_item_and_skips_none_in_silence(edit, whole):
    own = list(ROWS)

    def server(offset=0):
        if offset == 10:
            edit(own)
        return {"items": rows(offset, own), "total": len(own)}

    got = walked("offset#", server)[0]
    assert got == ROWS if whole else "changed while it was read" in got
