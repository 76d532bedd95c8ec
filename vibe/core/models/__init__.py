"""Talks to language models: one neutral request in, one streamed reply out, whatever the API."""
