"""Rules on a shell command."""

import os
import re
from functools import cached_property
from pathlib import Path

from vibe.core.needs import Runs
from vibe.core.policy.credentials import PLACEHOLDER
from vibe.core.policy.git import Git, read_git
from vibe.core.policy.grants import Grant
from vibe.core.policy.mentions import Mentions
from vibe.core.policy.paths import give_kept_paths, rule_on_named
from vibe.core.policy.programs import INSPECTORS, only_inspects, prefix
from vibe.core.policy.review import Review
from vibe.core.policy.ruling import Question
from vibe.core.policy.shell import Command, parse
from vibe.core.policy.variables import withheld
from vibe.core.workspace.git import find_checkout

# Any other variable, such as PATH or LD_PRELOAD, may change what a program does.
_HARMLESS_VARIABLE = (
    r"[a-z_][a-z0-9_]*|LANG|LC_\w+|TZ|NO_COLOR|CI|TERM|COLUMNS|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)"
)
_GIT_QUESTIONS = {
    "pushes": "This publishes commits, which undo cannot take back.",
    "destroys": "This can destroy git history, which undo cannot restore.",
    "unusual": "This changes the git repository, and is no plain local git command.",
}
_GIT_ALONE = (
    "The repository is writable only for a call made of plain git commands and read-only ones. "
    "Run `git {}` in a call of its own, with no redirection to a file and no variables."
)
_PLACEHOLDER_WRITTEN = (
    "The command holds a [redacted:...] placeholder, which is not the secret and could overwrite it. "
    "Have the command read the value itself, or change the file with `edit`, which keeps the secret."
)


def warm() -> None:
    parse('cd "a" && ls b | wc')


class CommandReview:
    def __init__(self, review: Review, need: Runs) -> None:
        self._review = review
        self._need = need
        self._script = script = parse(need.command, str(review.settings.user_home))
        self._commands = [command for command in script.commands if command.words and not command.wrapper]
        # Whether the commands' words tell all that the script does.
        self._plain = (
            script.understood
            and not any(command.outputs for command in script.commands)
            and not any(_is_socket(word.start) for command in script.commands for word in command.inputs)
            and all(re.fullmatch(_HARMLESS_VARIABLE, name) for name in script.assigned)
        )

    async def rule(self) -> None:
        review = self._review
        tier = await review.sandbox.tier()
        self._confined = confined = tier.confines and self._need.outside_reason is None
        self._mentions = Mentions(review, self._script, confined)
        self._read_only = self._plain and all(map(self._inspects, self._commands))
        review.findings.read_only &= self._read_only
        self._rule_on_variables()
        self._check_lists()
        if not self._read_only and "[redacted:" in self._need.command and re.search(PLACEHOLDER, self._need.command):
            review.refuse(_PLACEHOLDER_WRITTEN)
        if confined:
            await self._rule_confined()
        elif tier.confines:
            await self._rule_leaving()
        else:
            await self._rule_without_sandbox(tier.summary, chosen=tier.name == "off")

    async def _rule_confined(self) -> None:
        review = self._review
        review.findings.source = "sandbox"
        unasked = review.mode == "plan" or review.runs_unasked("contained")
        if review.mode == "plan" or review.workspace.too_broad or (self._read_only and not unasked):
            review.give(workspace_writable=False)
        review.findings.planning |= review.mode == "plan"
        for command in self._commands:
            if (git := _git(command)) and git.changes_repository:
                await self._rule_on_git(command, git)
        # Git would stage a secret that it was given unawares.
        if not review.findings.access.git_writable:
            give_kept_paths(review)
        await self._rule_on_paths()
        if not unasked:
            self._ask_unless_allowed(review.why_it_asks("Commands"))

    async def _rule_leaving(self) -> None:
        review = self._review
        review.give(confined=False)
        if review.mode == "plan":
            review.refuse_in_plan("leaving the sandbox")
            return
        whole = self._plain and len(self._script.commands) == 1 and not self._script.assigned and self._commands
        command = self._commands[0] if whole and all(word.known for word in self._commands[0].words) else None
        words = self._prefix(command) if command and not self._is_shadowed(command) else None
        grant = Grant("unconfined", " ".join(words)) if words else None
        if grant and grant.value in review.granted("unconfined"):
            review.findings.source = "grant"
            await self._rule_on_paths()
            return
        reason = f"This would run outside the sandbox, with your rights. The model says: {self._need.outside_reason}"
        review.ask(Question(reason, self._need.command, grant, "--no-sandbox --auto-approve"))

    async def _rule_without_sandbox(self, summary: str, chosen: bool) -> None:
        review = self._review
        review.give(confined=False)
        if review.mode == "plan" and not self._read_only:
            review.refuse_in_plan("a command that may write, as there is no sandbox to hold it")
            return
        await self._rule_on_paths(outside_asks=review.mode != "auto-approve")
        if not review.runs_unasked():
            remedy = "" if chosen else " `vibe doctor` says how to get one."
            self._ask_unless_allowed(f"{summary}, so this would run with your rights.{remedy}", inspection_runs=chosen)

    def _rule_on_variables(self) -> None:
        review = self._review
        names = withheld(review.settings, self._script.inherited, self._confined)
        review.give(env=frozenset(names))
        for name in names:
            reason = f"This uses ${name} from your environment, which commands do not inherit."
            review.ask_unless_granted(Question(reason, name, Grant("variable", name), f"--allow-env {name}"))

    async def _rule_on_paths(self, outside_asks: bool = True) -> None:
        for path, use in self._mentions.found:
            await rule_on_named(self._review, path, use, self._confined, outside_asks)

    async def _rule_on_git(self, command: Command, git: Git) -> None:
        review = self._review
        folder = self._folder(command, git)
        # A repository that this very command creates has no guard yet.
        exists = folder is None or (os.path.isdir(folder) and find_checkout(folder) is not None)
        ours = exists and (folder is None or review.workspace.contains(folder))
        if exists and folder and not ours:
            await rule_on_named(review, folder, "write", confined=True)
        elif ours and review.mode == "plan":
            review.refuse_in_plan("changing the git repository")
        elif ours and not self._only_git:
            review.refuse(_GIT_ALONE.format(git.verb))
        elif ours:
            review.give(git_writable=True, workspace_writable=True)
            if review.workspace.too_broad:
                review.ask(Question("Undo does not cover a workspace this broad.", self._need.command))
        lifted = git.effect == "local" or (git.effect == "unusual" and review.mode == "auto-approve")
        if not lifted and (ours or git.verb == "push") and not self._is_allowed(command, shortest=2):
            flag = "--auto-approve" if git.effect == "unusual" else None
            review.ask_unless_granted(Question(_GIT_QUESTIONS[git.effect], command.text, self._grant(command), flag))

    @cached_property
    def _only_git(self) -> bool:
        def changes_repository(command: Command) -> bool:
            git = _git(command)
            return git is not None and git.changes_repository and not self._is_shadowed(command)

        return self._plain and all(changes_repository(one) or self._inspects(one) for one in self._commands)

    def _check_lists(self) -> None:
        review, tool, text = self._review, self._review.tool, self._need.command
        if tool.permission == "never" and not (self._plain and all(map(self._is_allowed, self._commands))):
            review.refuse_by_config("permission", "never")
        if text.strip() in tool.denylist_standalone:
            review.refuse_by_config("denylist_standalone", text.strip())
        for command in self._script.commands:
            # A path does not hide a program from these lists.
            words = [word.text for word in command.words]
            spellings = (words, [os.path.basename(word) for word in words[:1]] + words[1:])
            for entry in (entry for entry in tool.denylist if any(_starts(one, entry) for one in spellings)):
                review.refuse_by_config("denylist", entry)
            for entry in (entry for entry in tool.sensitive_patterns if any(_starts(one, entry) for one in spellings)):
                # In the sandbox, sudo gains nothing.
                if review.mode != "auto-approve" and not (entry == "sudo" and self._confined):
                    question = Question(
                        f"`{entry}` is marked as sensitive.", text, Grant("command", text), "--auto-approve"
                    )
                    review.ask_unless_granted(question)

    def _ask_unless_allowed(self, reason: str, inspection_runs: bool = True) -> None:
        review, text = self._review, self._need.command
        if text in review.granted("command"):
            review.findings.source = "grant"
            return
        if not self._plain or not (self._confined or self._mentions.complete):
            review.ask(Question(reason, text, Grant("command", text), "--auto-approve", self._confined))
            return
        for command in self._commands:
            if not (inspection_runs and self._inspects(command)) and not self._is_allowed(command):
                review.ask(Question(reason, command.text, self._grant(command), "--auto-approve", self._confined))

    def _is_allowed(self, command: Command, shortest: int = 1) -> bool:
        """A prefix does not cover options that turn a harmless command into another."""
        words = [word.text for word in command.words]
        for entry in (*self._review.tool.allowlist, *self._review.granted("prefix")):
            length = len(entry.removesuffix(" *").split())
            if length >= shortest and _starts(words, entry) and (length == len(words) or not self._is_odd(command)):
                self._review.findings.source = "config" if entry in self._review.tool.allowlist else "grant"
                return True
        return False

    def _grant(self, command: Command) -> Grant:
        words = self._prefix(command) if self._plain else None
        return Grant("prefix", " ".join(words)) if words else Grant("command", self._need.command)

    def _prefix(self, command: Command) -> list[str] | None:
        return None if self._is_odd(command) else prefix(command.words)

    def _is_odd(self, command: Command) -> bool:
        if git := _git(command):
            return git.odd or (not self._confined and self._in_other_repository(command, git))
        return command.words[0].text in INSPECTORS and not self._inspects(command)

    def _inspects(self, command: Command) -> bool:
        program, *arguments = command.words
        if git := _git(command):
            passive = git.effect == "reads" and (self._confined or not self._in_other_repository(command, git))
        else:
            passive = program.known and only_inspects(program.text, arguments)
        return passive and not self._is_shadowed(command)

    def _in_other_repository(self, command: Command, git: Git) -> bool:
        """Git obeys the configuration that it finds, and the model may have written that of a nested repository."""
        folder, workspace = self._folder(command, git), self._review.workspace
        if folder is None or not workspace.contains(folder):
            return True
        below_root = (above for above in (folder, *folder.parents) if workspace.contains(above.parent))
        marks = [above / mark for above in below_root for mark in (".git", "HEAD")]
        return any(map(os.path.lexists, [*marks, *(root / "HEAD" for root in workspace.roots)]))

    def _folder(self, command: Command, git: Git) -> Path | None:
        return self._mentions.resolve(os.path.join(command.folder, git.folder)) if command.folder else None

    def _is_shadowed(self, command: Command) -> bool:
        """Whether the name may lead to a program in the workspace, which the model could have put there."""
        name = command.words[0].text
        return any(os.path.lexists(os.path.join(folder, name)) for folder in self._workspace_path)

    @cached_property
    def _workspace_path(self) -> list[str]:
        settings = self._review.settings
        roots = tuple(f"{root}/" for root in self._review.workspace.covered_roots)
        entries = settings.environ.get("PATH", os.defpath).split(os.pathsep)
        folders = {command.folder or "." for command in self._commands}
        found = (os.path.join(settings.cwd, folder, entry, "") for entry in entries for folder in folders)
        return [folder for folder in found if folder.startswith(roots)]


def _git(command: Command) -> Git | None:
    return read_git(command.words[1:]) if command.words[0].text == "git" else None


def _starts(words: list[str], entry: str) -> bool:
    wanted = entry.removesuffix(" *").split()
    return bool(wanted) and words[: len(wanted)] == wanted


def _is_socket(path: str) -> bool:
    return path.startswith(("/dev/tcp", "/dev/udp"))
