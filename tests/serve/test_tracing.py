"""OpenTelemetry's standard variables."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from callsheet.serve.tracing import chosen_protocol, exporter_for


@pytest.fixture(autouse=True)
def collector_named(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("variables", "protocol", "warns"),
    [
        ({}, "http/protobuf", False),
        ({"EXPORTER_OTLP_ENDPOINT": ""}, None, False),
        ({"TRACES_EXPORTER": "none"}, None, False),
        ({"SDK_DISABLED": "True"}, None, False),
        ({"TRACES_EXPORTER": "console"}, None, True),
        ({"TRACES_EXPORTER": "console, otlp"}, "http/protobuf", True),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, "grpc", False),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc", "EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}, "http/protobuf", False),
        ({"EXPORTER_OTLP_PROTOCOL": "http/json"}, "http/protobuf", True),
    ],
)
def test_a_variable_is_honoured_or_reported(monkeypatch, caplog, variables, protocol, warns):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert (chosen_protocol(), bool(caplog.records)) == (protocol, warns)


def test_spans_reach_a_collector_over_grpc(monkeypatch):
    grpc = pytest.importorskip("grpc")
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    received = []
    methods = {"Export": grpc.unary_unary_rpc_method_handler(lambda request, _: received.append(request) or b"")}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    collector = grpc.server(ThreadPoolExecutor(1), [service])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    collector.start()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter_for("grpc")))
    provider.get_tracer("test").start_span("a span of mine").end()
    provider.shutdown()
    collector.stop(0).wait()
    assert b"a span of mine" in received[0]
