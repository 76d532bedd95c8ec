"""scripts/prepare_release.py, on scratch repositories whose packages come from a local folder."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/prepare_release.py"
UV = shutil.which("uv")
WHEELS = {"top": ["middle"], "middle": ["leaf; sys_platform != 'win32'"], "leaf": [], "sound": ["leaf"], "late": []}
PYPROJECT = """\
[project]
name = "product"
version = "1.0.0"  # bumped by hand
requires-python = ">=3.11"
dependencies = [
    # The only one.
    "top>=1",
]

[project.optional-dependencies]
voice = ["sound"]
"""

pytestmark = pytest.mark.skipif(not UV, reason="needs uv")


class Project:
    def __init__(self, folder, git, environ):
        self.folder, self.git, self.environ = folder, git, environ

    def commit(self, name, text, *options):
        (self.folder / name).write_text(text)
        self.git("add", name)
        self.git("commit", "-m", f"Private work on {name}", *options)

    def edit(self, old, new):
        self.commit("pyproject.toml", (self.folder / "pyproject.toml").read_text().replace(old, new))

    def lock(self):
        subprocess.run([UV, "lock", "--quiet"], cwd=self.folder, env=self.environ, check=True)

    def bump(self, old="1.0.0", new="1.1.0"):
        self.edit(f'version = "{old}"', f'version = "{new}"')
        self.git("tag", "-a", "-m", new, f"v{new}-private")
        self.lock()

    def release(self, *arguments, status=0):
        command = [sys.executable, SCRIPT, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.environ, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    @property
    def table(self):
        return tomllib.loads(self.git("show", "HEAD:pyproject.toml"))["project"]


@pytest.fixture
def project(work, git, environ, tmp_path):
    (wheels := tmp_path / "wheels").mkdir()
    for name, needs in WHEELS.items():
        with zipfile.ZipFile(wheels / f"{name}-1.5-py3-none-any.whl", "w") as wheel:
            lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.5", *(f"Requires-Dist: {n}" for n in needs)]
            wheel.writestr(f"{name}-1.5.dist-info/METADATA", "\n".join(lines) + "\n")
    (tmp_path / "uv.toml").write_text(f'offline = true\nno-index = true\nfind-links = ["{wheels}"]\n')
    variables = {"UV_CONFIG_FILE": str(tmp_path / "uv.toml"), "UV_PYTHON": sys.executable}
    project = Project(work, git, environ | variables | {"PATH": f"{Path(UV).parent}:{environ['PATH']}"})
    project.commit("pyproject.toml", PYPROJECT)
    git("tag", "v1.0.0-private")
    git("tag", "v1.0.0", git("commit-tree", "HEAD^{tree}", "-m", "Release v1.0.0"))
    return project


@pytest.fixture
def conflict(project, git):
    git("switch", "--detach", "v1.0.0")
    project.commit("a.txt", "public\n")
    git("tag", "--force", "v1.0.0")
    git("switch", "main")
    project.commit("a.txt", "private\n")
    project.commit("b.txt", "after\n")
    project.bump()
    assert "a.txt" in (told := project.release("1.1.0", status=1)) and "--continue" in told


def test_one_commit_on_the_last_public_tag_with_the_whole_graph_frozen(project, git, tmp_path):
    git("init", "--bare", tmp_path / "remote")
    git("remote", "add", "origin", tmp_path / "remote")
    project.commit("b.txt", "new\n", "--author", "Other <other@example.com>")
    project.bump()
    project.commit("c.txt", "not in this release\n")
    project.release("1.1.0")
    assert git("branch", "--show-current") == "release/v1.1.0" and git("status", "--porcelain") == ""
    assert git("log", "--format=%s").splitlines() == ["Release v1.1.0", "Release v1.0.0"]
    assert git("log", "-1", "--format=%b") == "Co-authored-by: Other <other@example.com>"
    assert git("diff", "--name-only", "v1.1.0-private") == "pyproject.toml"
    assert project.table["dependencies"] == ["leaf==1.5 ; sys_platform != 'win32'", "middle==1.5", "top==1.5"]
    assert project.table["optional-dependencies"] == {"voice": ["leaf==1.5", "sound==1.5"]}
    assert "# bumped by hand" in git("show", "HEAD:pyproject.toml")
    assert git("ls-remote", "origin") == "" and git("tag", "--list", "v1.1.0") == ""


def test_the_first_release_is_one_commit_with_no_private_history(project, git):
    git("tag", "--delete", "v1.0.0")
    project.lock()
    git("tag", "v1.1.0-private")
    assert "fetched" in project.release("1.1.0", status=1)
    project.release("1.0.0")
    assert git("log", "--format=%s") == "Release v1.0.0" and "top==1.5" in project.table["dependencies"]
    assert git("diff", "--name-only", "v1.0.0-private") == "pyproject.toml"


def test_the_next_release_changes_dependencies_without_a_conflict(project, git):
    project.bump(new="1.9.0")
    project.release("1.9.0")
    git("tag", "v1.9.0")
    git("switch", "main")
    project.edit('    "top>=1",\n', '    "late",\n    "middle",\n')
    project.edit('["sound"]', '["sound", "top"]')
    project.bump("1.9.0", "1.10.0")
    project.release("1.10.0")
    assert git("rev-parse", "HEAD^") == git("rev-parse", "v1.9.0")
    assert [line.split("==")[0] for line in project.table["dependencies"]] == ["late", "leaf", "middle"]


def test_without_squashing_each_commit_and_merge_is_kept(project, git):
    git("switch", "-c", "side")
    project.commit("a.txt", "side\n")
    git("switch", "main")
    project.commit("a.txt", "main\n")
    git("merge", "side", check=False)
    project.commit("a.txt", "both\n")
    git("commit", "--allow-empty", "-m", "Nothing")
    project.bump()
    project.release("1.1.0", "--no-squash")
    assert git("show", "HEAD:a.txt") == "both"
    assert git("rev-list", "--count", "v1.0.0..") == "5" and git("log", "-1", "--format=%s").startswith("Freeze")


@pytest.mark.parametrize(("text", "by_hand"), [("both", False), ("both", True), ("public", False)])
def test_a_resolved_conflict_goes_on(project, git, work, conflict, text, by_hand):
    (work / "a.txt").write_text(f"{text}\n")
    git("add", "a.txt")
    if by_hand:
        git("commit", "--no-edit")
    project.release("--continue")
    assert (git("show", "HEAD:a.txt"), git("show", "HEAD:b.txt")) == (text, "after")
    assert git("rev-list", "--count", "v1.0.0..") == "1" and "top==1.5" in project.table["dependencies"]


def test_an_unresolved_conflict_never_gets_into_a_release(project, git, conflict):
    assert "under way" in project.release("1.1.0", status=1)
    project.release("--continue", status=1)
    git("add", "a.txt")
    assert "markers" in project.release("--continue", status=1)
    git("cherry-pick", "--abort")
    assert "CONFLICT" in project.release("--continue", status=1)
    project.release("--abort")
    assert git("branch") == "* main" and git("status", "--porcelain") == ""
    assert "No release" in project.release("--continue", status=1)


def test_a_missing_lock_stops_it_until_there_is_one(project, work):
    project.bump()
    (work / "uv.lock").unlink()
    assert "uv lock" in project.release("1.1.0", status=1)
    project.lock()
    project.release("--continue")
    assert "top==1.5" in project.table["dependencies"]


def test_bad_input_is_refused_before_anything_changes(project, git, work):
    project.bump()
    git("tag", "v1.2.0-private")
    refusals = {"1.1": "X.Y.Z", "1.0.0": "already", "0.9.0": "No public", "1.3.0": "missing", "1.2.0": "declares"}
    for version, cause in refusals.items():
        assert cause in project.release(version, status=1)
    for name in ("untracked.txt", "a.txt"):
        (work / name).write_text("unsaved\n")
        assert name in project.release("1.1.0", status=1)
    assert git("branch") == "* main" and (work / "a.txt").read_text() == "unsaved\n"


def test_a_version_that_hatch_reads_from_the_source_is_checked(project, git):
    project.edit('version = "1.0.0"', 'dynamic = ["version"]')
    project.edit("[project]", '[tool.hatch.version]\npath = "about.py"\n\n[project]')
    project.commit("about.py", '__version__ = "1.0.7"\n')
    git("tag", "v1.1.0-private")
    assert "declares the version 1.0.7" in project.release("1.1.0", status=1)
