"""Path search for `@` completion."""

import pytest

from vibe.core.tools.base import ToolError

FILES = ["README.md", "src/main.py", "src/maintenance/run.py", "src/app/domain.py", "tests/test_main.py", "a+b (1).txt"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("main", ["src/main.py", "src/maintenance/", "src/app/domain.py", "tests/test_main.py"]),
        ("tmpy", ["tests/test_main.py"]),
        ("sadom", ["src/app/domain.py"]),
        ("readme", ["README.md"]),
        ("./src/", ["src/app/", "src/main.py", "src/maintenance/"]),
        ("", ["src/", "tests/", "README.md", "a+b (1).txt"]),
        ("+b (", ["a+b (1).txt"]),
        ("[^\\", []),
    ],
)
async def test_the_closest_matches_come_first(project, query, expected):
    project.write(dict.fromkeys(FILES, ""))

    assert await project.agent().workspace.finder.search(query, 4) == expected


async def test_ignored_and_masked_files_are_left_out_and_new_ones_found(project):
    project.write({".gitignore": "*.log\n", ".vibeignore": "private/\n", "sub/.gitignore": "!kept.log\n"})
    project.write(dict.fromkeys(["a.log", "sub/kept.log", "private/log", "node_modules/log.js", ".env.log2"], ""))
    finder = project.agent().workspace.finder

    assert await finder.search("log", 9) == ["sub/kept.log"]
    project.write({"logger.py": ""})
    assert await finder.search("log", 9) == ["logger.py", "sub/kept.log"]


async def test_files_are_found_without_a_ripgrep_that_is_safe_to_run(project, monkeypatch):
    def only_in_the_workspace(_):
        raise ToolError("There is no ripgrep outside the workspace.")

    monkeypatch.setattr("vibe.core.workspace.finder.ripgrep_program", only_in_the_workspace)
    project.write(dict.fromkeys(["src/log.py", "node_modules/log.js", ".env.log"], ""))

    assert await project.agent().workspace.finder.search("log", 9) == ["src/log.py"]
