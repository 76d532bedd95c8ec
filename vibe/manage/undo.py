"""`vibe undo`: show what taking back the last turn would do to this folder, ask, and do it."""

import argparse
import signal
import time

from vibe.app_server.client import connect
from vibe.arguments import SUBCOMMANDS
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.undo import APPLY, PREVIEW, ApplyParams, Direction, FileChange, PreviewParams, Reversal
from vibe.protocol.objects import AgentConfig
from vibe.protocol.terminal import visible


async def run(argv: list[str], direction: Direction = "undo") -> int:
    parser = argparse.ArgumentParser(f"vibe {direction}", description=f"{SUBCOMMANDS[direction].capitalize()}.")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parser.add_argument("--workdir", metavar="DIR", help="the folder that the agent worked in")
    if direction == "undo":
        parser.add_argument("--background", action="store_true", help="include what changed while its jobs ran")
    options = parser.parse_args(argv, argparse.Namespace(background=False))
    asked = {"agent_config": AgentConfig(cwd=options.workdir), "direction": direction, "background": options.background}
    async with connect(f"vibe {direction}") as client:
        previewed = None
        if not options.yes:
            preview = await client.call(PREVIEW, PreviewParams(**asked))
            _show(preview, direction, every_diff=True)
            if not _agreed(direction):
                print("Nothing was changed.")
                return 1
            previewed = preview.id
        done = await client.call(APPLY, ApplyParams(**asked, id=previewed))
    if options.yes or done != preview:
        _show(done, direction, every_diff=False)
    left = sum(file.conflict is not None for file in done.files)
    way_back = "redo" if direction == "undo" else "undo"
    print(f"Paths restored: {len(done.files) - left}. Conflicts: {left}. `vibe {way_back}` reverses this.")
    if left and direction == "undo":
        print("The turn counts as undone. To try the rest again, remove the cause, then run `vibe redo && vibe undo`.")
    return 0 if done.complete else 1


def _show(reversal: Reversal, direction: Direction, every_diff: bool) -> None:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(reversal.changed_at / 1000))
    what = "the turn of" if direction == "undo" else "what was undone at"
    diffs = [file.diff.replace("\r\n", "\n") for file in reversal.files if file.diff and (every_diff or file.conflict)]
    lines = [*diffs, f"{direction.capitalize()} {what} {when}:", *map(_summary, reversal.files), *reversal.notes]
    print(visible("\n".join(lines)))


def _summary(file: FileChange) -> str:
    path = file.path.replace("\n", "\\n")
    return f"  conflict {path} stays as it is: {file.conflict}" if file.conflict else f"  {file.action:<8} {path}"


def _agreed(direction: Direction) -> bool:
    # The event loop's own handler would not interrupt the wait for an answer.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return input(f"{direction.capitalize()} this? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print(flush=True)
        raise VibeError("invalid_params", "No answer was given, so nothing was changed. Use --yes.") from None
    finally:
        signal.signal(signal.SIGINT, previous)
