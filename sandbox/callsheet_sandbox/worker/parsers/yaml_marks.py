"""The tags and the special spellings of a YAML text, by their place in its value, and so through aliases too."""

import re
from functools import cache
from typing import Any

from callsheet_sandbox.worker.parsers import yaml_text
from callsheet_sandbox.worker.parsers.plain import Unreadable
from callsheet_sandbox.worker.parsers.yaml_losses import is_respelled

# `True` is left out, since every reader takes it for the same as `true`.
_TOKEN = r"(?:[-+.\d][\w.:+-]*+(?<!:)|(?i:yes|no|on|off|y|n))(?=[ \t]*+(?:[,\]}\r\n]|\Z)|[ \t]++#)"
_MAY_HAVE_TAGS = re.compile(r"!(?<![^\s,\[{:\ufeff]!)")
_HOLDERS = (dict, list, yaml_text.Tagged)
_STANDARD = "tag:yaml.org,2002:"

Tree = dict[str, Any]  # It has a `tag` or a `spelling`, and `inside` has the trees of its keys or indexes.


def in_each_document(text: str, wants_spellings: bool) -> list[Tree | None]:
    """There are no trees if nothing is marked."""
    is_special = cache(lambda spelling: is_respelled(spelling.encode()))
    marked = yaml_text.with_spelling_tags(text, _TOKEN, is_special) if wants_spellings else text
    if not _MAY_HAVE_TAGS.search(marked):
        return []

    def tree_of(value: Any) -> Tree | None:
        tree: Tree = {}
        if isinstance(value, yaml_text.Tagged):
            tag, value = value
            if tag != yaml_text.SPELLING_TAG:
                tree["tag"] = _as_written(tag)
            elif isinstance(value, str) and is_special(value):
                tree["spelling"] = value
        members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        holders = ((step, member) for step, member in members if isinstance(member, _HOLDERS))
        if inside := {step: branch for step, member in holders if (branch := tree_of(member))}:
            tree["inside"] = inside
        return tree or None

    try:
        documents = yaml_text.parse(marked, keeps_tags=True)
    except Unreadable:  # A spelling's tag landed where none may stand, and the text's own tags still count.
        documents = yaml_text.parse(text, keeps_tags=True)
    return [tree_of(document) for document in documents if document is not None]


def _as_written(tag: str) -> str:
    if tag.startswith(_STANDARD):
        return "!!" + tag.removeprefix(_STANDARD)
    return tag if tag.startswith("!") else f"!<{tag}>"
