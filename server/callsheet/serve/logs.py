"""What goes to stderr, and where spans go. A library's log can quote a payload, so only its kind and place get out."""

import json
import logging
import os
from datetime import UTC, datetime

logger = logging.getLogger(__name__)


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


def start_tracing() -> None:
    """Export spans if the standard variables name a collector."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        logger.warning(
            "Spans are not exported without the `otel` extra. In Callsheet's checkout: pip install '.[otel]'"
        )
        return
    provider = TracerProvider(
        resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "callsheet")})
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=2)))
    trace.set_tracer_provider(provider)
