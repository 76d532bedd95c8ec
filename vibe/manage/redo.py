"""`vibe redo`: reverse the last undo."""

from vibe.manage import undo


async def run(argv: list[str]) -> int:
    return await undo.run(argv, "redo")
