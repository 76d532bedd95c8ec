"""OpenTelemetry traces. Nothing here is imported unless `enable_otel` is set."""
