"""The one vocabulary of engine, disk and wire, and the JSON-RPC peer that carries it."""
