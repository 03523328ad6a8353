"""Gives each operation a name that does not depend on where it stands in the description."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

_MAX_LENGTH = 200


def names_of(operations: Sequence[tuple[str, str, str]]) -> list[str]:
    """Each operation is given as its `operationId`, which may be empty, its method and its path."""
    ids = Counter(operation_id for operation_id, _, _ in operations)

    def plain_name(operation_id: str, method: str, path: str) -> str:
        if operation_id and ids[operation_id] == 1:
            return operation_id
        return "_".join(filter(None, [operation_id, method.lower(), *re.findall(r"[^\W_]+", path)]))

    names = [plain_name(*operation) for operation in operations]
    uses = Counter(names)
    return [
        name
        if len(name) <= _MAX_LENGTH and (uses[name] == 1 or name == operation_id)
        else f"{name[: _MAX_LENGTH - 7]}_{_digest(f'{method} {path}')}"
        for name, (operation_id, method, path) in zip(names, operations, strict=True)
    ]


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=3).hexdigest()
