"""Front matter and shell lines, as their authors write them."""

import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from vibe.core.hooks.shell_text import VARIABLE, fill_command, named_scripts
from vibe.core.skills.document import Document

prose = st.lists(st.sampled_from([*"ab Z9é:#'\"\\-|>[]{},%@!*&\n", "---", ": "]), max_size=120).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(prose, st.sampled_from([None, '"', "'", "|", ">"]), st.sampled_from([20, 80]))
def test_a_description_reads_as_yaml_wrote_it(description, style, width):
    head = yaml.safe_dump({"description": description, "name": "x"}, default_style=style, width=width)
    document = Document(f"---\n{head}---\nThe body.\n\n---\nMore.")
    assert document.text("description") == " ".join(description.split())
    assert (document.text("name"), document.body) == ("x", "The body.\n\n---\nMore.")


@pytest.mark.parametrize(
    "description", ["Use when: the build fails", "Fix issue #12", '"Ship it" or "hold"', "[beta] Formats <b>", "*.py"]
)
def test_a_description_that_is_not_valid_yaml_is_taken_as_written(description):
    assert Document(f"---\ndescription: {description}\n---\n").text("description") == description


@pytest.mark.parametrize(
    "tools",
    ["Read, Bash(git add:*)", "Read Bash", '["Read", "Bash"]', "\n  - Read # to look\n  - Bash", "\n- Read\n- Bash"],
)
def test_a_list_of_tools_reads_the_same_in_every_spelling(tools):
    assert Document(f"---\ntools: {tools}\nname: x\n---\n").names("tools") == ["Read", "Bash"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text(st.sampled_from("a '\"$`();\\*\n#"), min_size=1, max_size=12))
def test_a_value_stays_text_inside_any_quotes(value):
    template = """printf '%s|' ${V} "<${V}>" '<${V}>' "$(printf '%s.' ${V})" "it's ${V}" """
    command = fill_command(template, VARIABLE, {"${V}": value}, {})
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed == f"{value}|<{value}>|<{value}>|{value}.|it's {value}|"


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./check.sh --fast", ["/w/check.sh"]),
        ("DEBUG=1 python3 -u tools/gate.py app.py", ["/w/tools/gate.py"]),
        ('bash "$CLAUDE_PROJECT_DIR"/a.sh && node ${CLAUDE_PROJECT_DIR:-.}/b.js', ["/p/a.sh", "/p/b.js"]),
        ("cd tools; uv run gate.py", ["/w/tools/gate.py"]),
        ("sh -c 'python3 gate.py | cat'", ["/w/gate.py"]),
        ("timeout 5 ~/bin/gate\n./second", ["/h/bin/gate", "/w/second"]),
        ("ruff check src/app.py >> logs/lint.txt", []),
        ("python3 -c 'print(1/2)'", []),
        ("echo 'unclosed", []),
    ],
)
def test_the_scripts_of_a_line_are_found_and_its_data_is_not(command, scripts):
    assert named_scripts(command, {"CLAUDE_PROJECT_DIR": "/p", "HOME": "/h"}, Path("/w")) == list(map(Path, scripts))
