"""The reading of a command, held against what Bash does with it in a scratch folder."""

import random
import shutil
import subprocess

import pytest

from vibe.core.policy.shell import parse

BASH = shutil.which("bash")
JOINTS = [" ", " ", " ", "; ", " && ", " || ", " | ", "\n", " & ", "", "\t", "\\\n", " \\\n", "\n\\", "\r", " #", "#"]
PARTS = [
    *(
        "touch z",
        "touch z",
        "echo",
        "echo",
        "cat",
        "ls",
        "test",
        "[ a",
        " ]",
        "env",
        "time",
        "x=",
        "x=1",
        "!",
        "a",
        "-",
    ),
    *("'", '"', "`", "\\", "$", "$(", ")", "(", "{", "}", "${x:-", "$((", "))", "<(", "$'", "$x", "*", "=", "é", ","),
    *(
        ">z",
        "2>&1",
        ">&",
        "<",
        "<<<",
        "<<E",
        "<<'E'",
        "<<-E",
        "\nE\n",
        "\n\tE\n",
        "E",
        "if true; then",
        "fi",
        "=~",
        "==",
    ),
]
SHAPES = [
    "echo {}",
    'echo "{}"',
    "echo '{}'",
    "echo $(echo {})",
    "echo \"$(cat <<'E'\n{}\nE\n)\"",
    "cat <<E\n{}\nE",
    "cat <<'E'\n{}\nE",
    "cat <<E {}\na\nE",
    "[ a {} ]",
    "x={}",
    "for x in {}; do echo a; done",
    "(echo a{})",
    "echo a >/dev/null{}",
    "ls{}",
]


def noise(dice, most=5):
    return "".join(dice.choice(JOINTS) + dice.choice(PARTS) for _ in range(dice.randint(1, most)))


@pytest.fixture
def bash(tmp_path):
    """Runs a script in an empty folder, with nothing on the PATH but the few programs that the scripts name."""
    (folder := tmp_path / "scratch").mkdir()
    (programs := tmp_path / "programs").mkdir()
    for name in ("touch", "cat", "ls", "env"):
        (programs / name).symlink_to(shutil.which(name))

    def run(script):
        options = {"cwd": folder, "env": {"PATH": programs, "HOME": folder}, "stdin": subprocess.DEVNULL, "timeout": 20}
        output = subprocess.run([BASH, "-c", script], capture_output=True, **options).stdout
        return output.decode(), [path.name for path in folder.iterdir()]

    run.folder = folder
    return run


async def test_what_is_ruled_read_only_writes_nothing(project, bash, rounds=12_000, seed=1):
    policy, dice, verified = project.policy("ask"), random.Random(seed), set()
    for _ in range(rounds):
        script = dice.choice(SHAPES).format(noise(dice))
        if ("touch" in script or ">" in script) and script not in verified and (await policy.run(script)).read_only:
            verified.add(script)
            assert (script, bash(script)[1]) == (script, [])
    assert len(verified) > 300
    assert bash("echo $(touch z)")[1] == ["z"]


def test_known_words_are_the_arguments_that_bash_passes(bash, rounds=4000, seed=2):
    pieces = [
        "a",
        "-",
        " ",
        " ",
        "'b c'",
        '"d e"',
        "\\ ",
        '"\\""',
        "'\\'",
        '"\\a"',
        '"$"',
        "$",
        "''",
        '"\n"',
        "\\\\",
        "é",
    ]
    pieces += ["{", "}", ",", "=", ":", "~", "~/", "#", "1", "\\\n", '"\\\n"', "$HOME", '"$HOME"', "]", "!", "%", "@"]
    dice, compared = random.Random(seed), 0
    for _ in range(rounds // 100):
        scripts, expected = [], []
        for _ in range(100):
            script = "printf '<%s>' first " + "".join(dice.choices(pieces, k=dice.randint(1, 6)))
            read = parse(script, str(bash.folder))
            if read.understood and len(read.commands) == 1 and all(word.known for word in read.commands[0].words):
                scripts.append(script)
                expected.append("".join(f"<{word.text}>" for word in read.commands[0].words[2:]))
        printed = bash("".join(f"{script}\n\nprintf '\\0'\n" for script in scripts))[0].split("\0")[:-1]
        assert list(zip(scripts, printed, strict=True)) == list(zip(scripts, expected, strict=True))
        compared += len(scripts)
    assert compared > 1000


def test_hooks_see_each_simple_command():
    script = parse("A=1 timeout 5 git  push 'origin' | tee \"$(date +%s)\" && sh -c 'rm x'")
    texts = [command.text for command in script.commands]
    assert {"git push origin", "date +%s", "rm x"} <= set(texts) and script.understood
