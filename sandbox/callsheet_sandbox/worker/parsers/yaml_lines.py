"""Adds, removes and reorders the members of a YAML collection that each have lines of their own."""

import re
from collections.abc import Callable
from typing import NamedTuple

from callsheet_sandbox.worker.parsers.yaml_nodes import Source

_ASIDE = re.compile(rb"([ \t]*+)(?:(#)|\r?\n)")  # a comment's line, or an empty one

Splice = tuple[int, int, bytes]  # the start and end of the old bytes, and the new ones


class Lines(NamedTuple):
    """One member's. The comments right above it run from `comments_start` to `start`."""

    comments_start: int
    start: int
    end: int


def end_of_member(source: Source, start: int, limit: int, column: int) -> int:
    """Before `limit`, less the empty lines and the comments that are indented no further than the member itself."""
    end = limit
    while (line := source.line_start(end - 1)) > start:
        aside = _ASIDE.match(source.data, line)
        if aside is None or (aside[2] and len(aside[1]) > column):
            break
        end = line
    return end


def lines_of(source: Source, starts: list[int], end: int, floor: int | None) -> list[Lines]:
    """Comments above the first member are its own from `floor` on. With None they are the file's, and stay put."""
    column = starts[0] - source.line_start(starts[0])
    tops = [source.line_start(start) for start in starts]
    members = []
    floor = tops[0] if floor is None else floor
    for top, limit in zip(tops, [*tops[1:], source.next_line(end - 1)], strict=True):
        comments_start = top
        while comments_start > floor:
            above = source.line_start(comments_start - 1)
            if above < floor or not ((aside := _ASIDE.match(source.data, above)) and aside[2]):
                break
            comments_start = above
        floor = end_of_member(source, top, limit, column)
        members.append(Lines(comments_start, top, floor))
    return members


def rearranged(data: bytes, members: list[Lines], order: list[int | bytes], text_of: Callable[[int], bytes]) -> bytes:
    """The lines from the first member's comments to the last one's end. `order` has old indexes and new lines.

    A member that moves takes its comments along. Other comments stay, even those above a member that is removed.
    """
    first_lines: list[bytes] = []
    runs: list[list[bytes]] = []  # Each is an old member, and the new ones that follow it.
    for each in order:
        if isinstance(each, int):
            runs.append([data[members[each].comments_start : members[each].start], text_of(each)])
        else:
            (runs[-1] if runs else first_lines).append(each)
    kept, next_runs = {each for each in order if isinstance(each, int)}, iter(runs)
    pieces, at = first_lines, members[0].comments_start
    for index, member in enumerate(members):
        pieces += [data[at : member.comments_start], *next(next_runs)] if index in kept else [data[at : member.start]]
        at = member.end
    return b"".join(pieces)


def spliced(data: bytes, start: int, end: int, splices: list[Splice]) -> bytes:
    pieces: list[bytes] = []
    for old_start, old_end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += data[start:old_start], new
        start = old_end
    return b"".join([*pieces, data[start:end]])
