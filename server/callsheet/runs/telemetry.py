"""Spans for runs and calls, and the hooks that metrics and logs hang on. None of them is given a payload."""

import contextlib
from collections.abc import Iterator

from opentelemetry import propagate, trace
from opentelemetry.trace import SpanKind, StatusCode

from callsheet.catalog.tool import Tool
from callsheet.core.tasks import ErrorLog
from callsheet.records.log_shapes import Row, Summary

_tracer = trace.get_tracer("callsheet")


class Observer:
    """Hears nothing, unless a subclass does."""

    def run_ended(self, summary: Summary) -> None: ...

    def call_ended(self, connector: str, row: Row) -> None: ...


class GuardedObserver(Observer):
    """Metrics and logs are no reason for a call or a run to fail, so an observer's errors are only reported."""

    def __init__(self, observer: Observer) -> None:
        self._observer, self._on_error = observer, ErrorLog()

    def run_ended(self, summary: Summary) -> None:
        try:
            self._observer.run_ended(summary)
        except Exception as bug:
            self._on_error(bug)

    def call_ended(self, connector: str, row: Row) -> None:
        try:
            self._observer.call_ended(connector, row)
        except Exception as bug:
            self._on_error(bug)


def is_exporting() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@contextlib.contextmanager
def run_span(summary: Summary) -> Iterator[None]:
    if not is_exporting():
        yield
        return
    attributes = {"callsheet.run": summary.run, "callsheet.caller": summary.caller}
    with _tracer.start_as_current_span(
        "callsheet run", attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield
        finally:
            span.set_attribute("callsheet.calls", summary.calls)
            mark(span, summary.code)


def start_call_span(tool: Tool) -> tuple[trace.Span, dict[str, str]] | None:
    """The span, and the headers that carry it downstream. With no trace under way, a call pays for neither."""
    if not trace.get_current_span().get_span_context().is_valid:
        return None
    attributes = {"callsheet.connector": tool.connector, "gen_ai.tool.name": tool.name}
    span = _tracer.start_span(f"tools/call {tool.address}", kind=SpanKind.CLIENT, attributes=attributes)
    carrier: dict[str, str] = {}
    propagate.inject(carrier, trace.set_span_in_context(span))
    return span, {name: value for name, value in carrier.items() if name in ("traceparent", "tracestate")}


def mark(span: trace.Span, code: str | None) -> None:
    if code is not None:
        span.set_attribute("error.type", code)
        span.set_status(StatusCode.ERROR)
