"""Failures that have a cause worth telling. They cross the wire with their name and are shown without a traceback."""

from typing import Any, Literal

ErrorName = Literal[
    "parse_error",
    "invalid_request",
    "method_not_found",
    "invalid_params",
    "internal_error",
    "unauthorized",
    "not_initialized",
    "not_found",
    "conflict",
    "stale_turn",
    "stale_cursor",
    "callback_closed",
    "compaction_failed",
    "forbidden",
    "config_error",
    "storage_error",
    "backend_error",
    "disconnected",
]

ERROR_CODES: dict[ErrorName, int] = {
    "parse_error": -32700,
    "invalid_request": -32600,
    "method_not_found": -32601,
    "invalid_params": -32602,
    "internal_error": -32603,
    "unauthorized": -32000,
    "not_initialized": -32001,
    "not_found": -32002,
    "conflict": -32003,
    "stale_turn": -32004,
    "stale_cursor": -32005,
    "callback_closed": -32006,
    "compaction_failed": -32007,
    "forbidden": -32008,
    "config_error": -32009,
    "storage_error": -32010,
    "backend_error": -32011,
    "disconnected": -32012,
}


class VibeError(Exception):
    def __init__(self, name: ErrorName, message: str, data: dict[str, Any] | None = None) -> None:
        # A file name that is no UTF-8 comes with surrogates, which JSON cannot hold.
        message = message.encode(errors="replace").decode()
        super().__init__(message)
        self.name: ErrorName = name
        self.message = message
        self.data = data or {}

    @staticmethod
    def named(name: str, message: str, data: dict[str, Any] | None = None) -> "VibeError":
        return VibeError(next((known for known in ERROR_CODES if known == name), "internal_error"), message, data)

    @staticmethod
    def of(error: Exception) -> "VibeError":
        if isinstance(error, VibeError):
            return error
        if isinstance(error, OSError):
            return VibeError("storage_error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return VibeError("internal_error", f"{type(error).__name__}: {error}")
