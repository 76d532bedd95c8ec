"""The terminal UI: a Textual app that is purely a client of the app server."""
