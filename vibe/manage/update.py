"""`vibe update`. SafeVibe contacts nothing on its own, so it only says how."""

from vibe import __version__
from vibe.arguments import Parser


async def run(argv: list[str]) -> int:
    Parser(prog="vibe update", description="Show how to upgrade.").parse_args(argv)
    print(f"This is SafeVibe {__version__}. It never updates itself: upgrade it the way that you installed it.")
    print("In a checkout that is `git pull`, then the install command of the README.")
    return 0
