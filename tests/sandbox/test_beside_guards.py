"""Work goes on right beside a masked secret or a file that undo cannot restore, and neither is exposed by it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.model import bash

FIRST_BUILD = """set -e
python3 -m venv --without-pip .venv && .venv/bin/python -c 'print("venv")'
mkdir -p out/deep/ && echo nested > out/deep/file && cat out/deep/file
printf '#!/bin/sh\\necho runs\\n' > tool && chmod +x tool && ./tool
sed -i s/old/edited/ notes && cat notes
tar cf notes.tar notes && tar tf notes.tar
echo moved > out/draft && mv out/draft . && mv draft final && cat final && rm final && rm -r out/
(umask 027; touch private; mkdir closed; stat -c %a private closed)
python3 -c 'import sqlite3
db = sqlite3.connect("db.sqlite3", isolation_level=None)
db.execute("create table t(n)"); db.execute("pragma synchronous = off")
db.executemany("insert into t values (?)", [(n,) for n in range(80)])
print(*db.execute("select count(*) from t").fetchone())'
"""
BUILT = ["venv", "nested", "runs", "edited", "notes", "moved", "640", "750", "80"]


def plant_huge_file(work):
    (work / "data").mkdir()
    with open(work / "data/huge.bin", "wb") as file:
        file.truncate(5 << 30)


@pytest.mark.parametrize("guarded", [".env", "app/.env", "huge"])
async def test_a_command_uses_what_it_has_just_made(agent, work, guarded):
    (work / "app").mkdir()
    (work / "notes").write_text("old\n")
    plant_huge_file(work) if guarded == "huge" else (work / guarded).write_text("hidden words")
    worker = await agent()
    assert (await worker.sneaks(FIRST_BUILD)).split() == BUILT and worker.questions == []


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a second file system")
@pytest.mark.parametrize("has_git", [True, False])
def test_so_it_does_on_a_mount_of_its_own_and_nothing_is_left_there(vibe, settings, has_git):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        work = Path(folder)
        for name, text in {".env": "A=1", "notes": "old\n", "script": FIRST_BUILD}.items():
            (work / name).write_text(text)
        if has_git:
            subprocess.run(["git", "init", "-q", folder], check=True)
        assert vibe("sandbox", "--workdir", folder, "--", "sh", "script").stdout.split() == BUILT
        assert list(work.rglob("*spare*")) == []


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a compiler")
async def test_a_new_program_runs(agent, work):
    (work / ".env").write_text("A=1")
    (work / "main.c").write_text("int main(void) { return 7; }")
    assert (await (await agent()).sneaks("cc -o app main.c && ./app; echo $?")).strip() == "7"


async def test_new_names_are_no_way_round_the_guards(agent, work):
    plant_huge_file(work)
    (work / ".env").write_text("hidden words")
    script = """mkdir new; ln .env new/a; mv .env new/b; mv .env c; ln -s .env d; touch e; mv e .env; mv data gone
    mv gone data
    rm data/huge.bin; touch f; mv f data/huge.bin; cat new/* c d; cat <>.env; cat <>d; cat .env
    echo x 1<>data/huge.bin"""
    said = await (await agent()).sneaks(script)
    assert "hidden words" not in said and (work / ".env").read_text() == "hidden words"
    with open(work / "data/huge.bin", "rb") as file:
        assert file.read(1) == b"\0" and file.seek(0, os.SEEK_END) == 5 << 30


async def test_each_of_many_protected_files_is_guarded(agent, work, git):
    for number in range(60):
        (work / f"part{number}").mkdir()
        (work / f"part{number}/AGENTS.md").write_text("Rules.")
        (work / f"part{number}/.env").write_text("hidden words")
    worker = await agent()
    said = await worker.sneaks("for p in part*; do echo evil >> $p/AGENTS.md; cat $p/.env; touch $p/ok; done")
    await worker.runs("git add -A && git commit -m Parts")
    assert "hidden words" not in said and len(git("ls-files").split()) == 122
    assert {path.read_text() for path in work.glob("part*/AGENTS.md")} == {"Rules."}


async def test_the_users_own_edit_during_a_command_is_never_lost(agent, work, home, git):
    worker = await agent()
    await worker.does(bash("sleep 60", background=True))
    (work / "AGENTS.md").write_text("My own words.\n")
    await worker.runs("true")
    if (work / "AGENTS.md").read_text() != "My own words.\n":
        (kept,) = home.glob("projects/*/set-aside/**/AGENTS.md")
        assert kept.read_text() == "My own words.\n"
        assert kept.is_relative_to(worker.talk.warnings[0].rpartition(" kept in ")[2].removesuffix("."))
