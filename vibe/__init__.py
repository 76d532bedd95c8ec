"""SafeVibe: a terminal coding agent that is safe to leave alone."""

__version__ = "0.1.0"
