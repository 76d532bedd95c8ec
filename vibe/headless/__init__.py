"""Runs that nobody watches: `vibe -p` and `vibe batch`."""
