import json
import re
import subprocess

import pytest

from tests.support.model import bash


class Batch:
    """A repository, a task file and an output folder. The model runs each `$ ` line of a prompt, and then is done."""

    def __init__(self, vibe, repository, folder):
        self.vibe, self.repository = vibe, repository
        self.file, self.out = folder / "tasks.jsonl", folder / "out"
        self.arguments = ("batch", self.file, "--output-dir", self.out)

    def write(self, *tasks):
        self.file.write_text("".join(f"{json.dumps({'prompt': task['id']} | task)}\n" for task in tasks))

    def __call__(self, *flags, **options):
        return self.vibe(*self.arguments, *flags, **options)

    def start(self, *flags, **options):
        return self.vibe.start(*self.arguments, *flags, **options)

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd or self.repository, env=self.vibe.environ, capture_output=True)
        assert not done.returncode, done.stderr
        return done.stdout.decode().strip()

    def commit(self, files):
        for name, text in files.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def export(self, task_id):
        return json.loads((self.out / task_id / "export.json").read_text())

    def patch(self, task_id):
        return (self.out / task_id / "changes.patch").read_text()

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    @property
    def statuses(self):
        return {task["id"]: task["status"] for task in self.summary["tasks"]}

    @property
    def recorded(self):
        return sorted(path.parent.name for path in self.out.glob("*/export.json"))

    @staticmethod
    def follow(request):
        commands = re.findall(r"^\$ (.*)", request.prompts[0], re.MULTILINE)[len(request.results) :]
        return bash(commands[0]) if commands else "Done."


@pytest.fixture
def batch(vibe, work, model, tmp_path, environ, user_home):
    (tmp_path / "tmp").mkdir()
    environ["TMPDIR"] = str(tmp_path / "tmp")
    (user_home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.org\n")
    model.default = Batch.follow
    made = Batch(vibe, work, tmp_path)
    made.git("init", "-qb", "main")
    made.commit({"a.txt": "one\n", "old.txt": "old\n", ".gitignore": "*.log\n"})
    return made
