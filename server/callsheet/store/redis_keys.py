"""The names of a Redis store's keys."""

PREFIX = "callsheet:"
FORMAT_KEY = PREFIX + "format"
MIGRATING_KEY = PREFIX + "migrating"  # It exists while some documents may still have an earlier format.
GIVES_WAY_KEY = PREFIX + "gives_way"
TAGS_KEY = PREFIX + "tags"  # It names the index of each tag, which is that of its space with the tag after it.


def document_key(space: str, key: str) -> str:
    return f"{PREFIX}{space}:{key}"


def index_key(space: str) -> str:
    return f"{PREFIX}index:{space}"
