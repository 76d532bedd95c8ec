"""Random changes by the agent and the user, in any order."""

import asyncio
import contextlib
import shutil

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vibe.core.undo.merge import merged

paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)
changes = st.tuples(st.sampled_from(["write", "delete", "mkdir", "link", "chmod", "move"]), paths, paths)
scripts = st.lists(changes, min_size=1, max_size=5)
quick = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def perform(root, script):
    for action, name, other in script:
        path, target = root / name, root / other
        if any(above.is_symlink() for each in (path, target) for above in each.parents):
            continue
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if action == "delete":
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            elif action == "move":
                path.rename(target)
            elif action == "link":
                path.symlink_to(other)
            elif action == "mkdir":
                path.mkdir()
            elif not path.is_symlink():
                path.write_text(other) if action == "write" else path.chmod(path.stat().st_mode ^ 0o011)


@settings(quick, max_examples=60)
@given(start=scripts, turns=st.lists(st.lists(scripts, min_size=1, max_size=3), min_size=1, max_size=3))
def test_undo_and_redo_pass_through_every_state_that_a_turn_left(open_project, either_index, start, turns):
    async def check():
        async with open_project() as project:
            perform(project.root, start)
            agent, states = project.agent(), [project.state()]
            for number, calls in enumerate(turns):
                for script in calls:
                    async with agent.command(f"turn-{number}"):
                        perform(project.root, script)
                if project.state() != states[-1]:
                    states.append(project.state())
            for direction, expected in [("undo", states[-2::-1]), ("redo", states[1:])]:
                for state in expected:
                    assert (await project.undo(direction=direction)).complete
                    assert project.state() == state

    asyncio.run(check())


@settings(quick, max_examples=120)
@given(start=scripts, moves=st.lists(st.tuples(st.booleans(), scripts), min_size=2, max_size=5))
def test_no_file_that_the_user_wrote_last_is_lost(open_project, either_index, start, moves):
    async def check():
        async with open_project() as project:
            perform(project.root, start)
            agent, first, touched = project.agent(), project.state(), {True: set(), False: set()}
            for number, (by_agent, script) in enumerate(moves):
                before = project.state()
                async with agent.command() if by_agent else contextlib.nullcontext():
                    perform(project.root, script)
                    if not by_agent:
                        for name, (_, content) in project.state().items():
                            if isinstance(content, bytes) and content != before.get(name, (0, None))[1]:
                                project.write({name: f"user {number} {name}"})
                after = project.state()
                touched[by_agent] |= {name for name in before | after if before.get(name) != after.get(name)}
            restored, errors = await agent.undo.revert_turns(["turn-1"])
            now = project.state()

            for name, (_, content) in after.items():
                if name not in touched[True]:
                    assert now[name] == after[name]
                elif isinstance(content, bytes) and content.startswith(b"user") and content.endswith(name.encode()):
                    assert content in [kept for _, kept in now.values()]
            for name in touched[True] - touched[False]:
                is_folder = (project.root / name).is_dir()
                assert now.get(name) == first.get(name) or is_folder or any(e.startswith(name) for e in errors)
            if restored:
                await project.redo()
                assert project.state() == after

    asyncio.run(check())


@quick
@given(st.lists(st.tuples(st.sampled_from(["nobody", "one", "other"]), st.integers(0, 3)), max_size=12))
def test_edits_to_different_lines_merge(lines):
    def text(*editors):
        parts = (
            [f"{who} {row}.{n}\r\n" for n in range(count)] if who in editors else [f"line {row}\n"]
            for row, (who, count) in enumerate(lines)
        )
        return "".join(line for part in parts for line in part).encode()

    assert merged(text(), text("one"), text("other")) == text("one", "other")


def test_a_merge_never_joins_two_lines():
    assert merged(b"a\nb\n", b"a\nb\nc\n", b"a\nB") is None
