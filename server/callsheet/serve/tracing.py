"""Exports spans as OpenTelemetry's standard variables say."""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

logger = logging.getLogger(__name__)

_EXPORT_TIMEOUT_S = 2


def start_tracing() -> None:
    if (protocol := chosen_protocol()) is None:
        return
    try:
        from opentelemetry import trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        exporter = exporter_for(protocol)
    except ImportError:
        logger.warning(
            "Spans are not exported without the `otel` extra. In Callsheet's checkout: pip install '.[otel]'"
        )
        return
    provider = TracerProvider(
        resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "callsheet")})
    )
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)


def chosen_protocol() -> str | None:
    """None unless the variables name a collector and leave the export of spans on."""
    if not _otlp_setting("ENDPOINT") or _setting("OTEL_SDK_DISABLED") == "true":
        return None
    exporters = {name.strip() for name in (_setting("OTEL_TRACES_EXPORTER") or "otlp").split(",")}
    if exporters - {"otlp", "none"}:
        logger.warning("Callsheet has only the exporter `otlp`. The others in OTEL_TRACES_EXPORTER are left out.")
    if "otlp" not in exporters or "none" in exporters:
        return None
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    if protocol not in ("grpc", "http/protobuf"):
        logger.warning("OTEL_EXPORTER_OTLP_PROTOCOL can be `grpc` or `http/protobuf`. Spans are sent as the second.")
        return "http/protobuf"
    return protocol


def exporter_for(protocol: str) -> "SpanExporter":
    """Raises ImportError."""
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter(timeout=_EXPORT_TIMEOUT_S)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter(timeout=_EXPORT_TIMEOUT_S)


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
