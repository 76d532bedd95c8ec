"""The way to the user's collector. Spans leave in batches, from a thread that the process's sessions share."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from vibe import __version__

FLUSH_SECONDS = 0.8


class Collector(OTLPSpanExporter):
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        super().__init__(url, headers=headers)
        self.failures = 0
        # With no handler, the library's complaints would be printed over the screen.
        logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
        resource = Resource.create({"service.name": "safevibe", "service.version": __version__})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(self))
        self.tracer = self._provider.get_tracer("safevibe", __version__)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        self.failures += result is SpanExportResult.FAILURE
        return result

    async def flush(self) -> bool:
        """Whether all was sent in time. The SDK's own flush has no time limit, so it may be left behind."""
        thread = threading.Thread(target=self._provider.force_flush, daemon=True)
        thread.start()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + FLUSH_SECONDS
        while thread.is_alive() and loop.time() < deadline:
            await asyncio.sleep(0.005)
        return not thread.is_alive()


@cache
def collector_at(endpoint: str, headers: tuple[tuple[str, str], ...]) -> Collector:
    """Raises ValueError for an endpoint or an OTEL_ variable that cannot be used."""
    url = urlsplit(endpoint.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("set otel_endpoint to your collector's http:// or https:// address")
    path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    return Collector(url._replace(path=path).geturl(), dict(headers))
