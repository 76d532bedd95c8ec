"""The small commands."""

import subprocess

from vibe import __version__
from vibe.arguments import SUBCOMMANDS


def test_the_version_reads_as_mistral_vibes_does(vibe):
    assert vibe("--version").stdout == f"vibe {__version__}\n"


def test_every_subcommand_is_listed_and_has_help(vibe):
    listing = vibe("--help").stdout
    for name in SUBCOMMANDS:
        assert f"\n  {name} " in listing and vibe(name, "--help").stdout.startswith("usage: vibe")


def test_flags_that_mean_nothing_here_are_accepted(vibe):
    assert vibe("-p", "go", "--legacy-harness").stdout == "Done.\n"
    assert "never updates itself" in vibe("--check-upgrade").stdout


def test_bash_completes_commands_flags_and_profiles(vibe):
    script = vibe("completion", "bash").stdout

    def completions(*words):
        ask = f'COMP_WORDS=(vibe {" ".join(words)}); COMP_CWORD={len(words)}; _vibe; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", script + ask], text=True).split()

    assert completions("und") == ["undo"]
    assert completions("-p", "--max-p") == ["--max-price"]
    assert completions("--agent", "pl") == ["plan"]
