"""Subcommands such as `vibe undo`: one module each, with `async def run(argv) -> int`."""
