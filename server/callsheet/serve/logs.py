"""What goes to stderr. A library's log can quote a payload, so only its kind and place get out."""

import json
import logging
from datetime import UTC, datetime


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if not record.name.startswith("callsheet"):
            cause = f" ({record.exc_info[0].__name__})" if record.exc_info and record.exc_info[0] else ""
            message = f"{record.name} reported a problem at {record.module}:{record.lineno}{cause}."
        if not self._as_json:
            return "callsheet: " + "".join(char if char.isprintable() else " " for char in message)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps(
            {"time": time, "level": record.levelname.lower(), "message": message, **getattr(record, "fields", {})}
        )


def start_logging(*, verbose: bool, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    for name in ("callsheet", "callsheet_connectors"):
        logging.getLogger(name).setLevel(logging.INFO if verbose else logging.WARNING)
