"""Slash commands. `table` lists them; each other module loads when one of its commands first runs."""
