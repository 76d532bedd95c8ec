"""What `vibe doctor` says about each back end."""

import sys

from vibe.core.config.settings import Settings
from vibe.core.sandbox.tier import Tier

_ALWAYS = ["Commands inherit no key, and nothing that they start outlives the agent."]
_CONFINED = [
    "Commands read only the workspace, system folders and toolchains. Untracked secret files are masked.",
    "They write only the workspace, a private temporary folder and this project's package caches.",
    "Git's hooks and config, instructions to agents and settings that run code later are protected.",
    "The network is reached through a proxy that asks for each host.",
]
_GAPS = {
    "landlock": [
        "Protected files are put back after a change, not made read-only, and commands can write to .git.",
        "Beside a masked file, a command can read back only its first 32 new files and 12 new folders.",
        "The names of processes and whether a file exists are visible, and file modes and times can be changed.",
        "Commands have $TMPDIR in place of /tmp, and no UDP or pseudo-terminal.",
    ],
    "seatbelt": [
        "This back end has not been verified on a Mac beyond its self-test.",
        "A service on the host is closed or open by `sandbox.host_ports`; reaching one raises no question.",
        "Memory and the number of processes are not bounded, and a process that leaves its group can stay.",
    ],
    "none": ["Commands run with all your rights, so each one asks first."],
    "off": ["Commands run with all your rights."],
}
_NAMESPACES = (
    "Allow user namespaces: on Ubuntu 24.04 and later by an AppArmor profile that grants `userns` to /usr/bin/bwrap; "
    "in a container by a runtime that permits them."
)


def protections(tier: Tier) -> list[str]:
    return _CONFINED + _ALWAYS if tier.confines else _ALWAYS


def gaps(tier: Tier) -> list[str]:
    if tier.name == "landlock":
        from vibe.core.sandbox.backends import landlock

        if landlock.version() < landlock.SIGNALS_VERSION:
            return [*_GAPS[tier.name], "Before Linux 6.12, commands can send signals to your other processes."]
    return _GAPS.get(tier.name, [])


def remedies(tier: Tier, settings: Settings) -> list[str]:
    if tier.name in ("bubblewrap", "seatbelt", "off"):
        return []
    if settings.config.sandbox.backend != "auto":
        return [f"Remove `backend` from [sandbox] in {settings.config_file}."]
    if sys.platform != "linux":
        return ["Run the agent in a Linux container or virtual machine."]
    if "not installed" in tier.failures.get("bubblewrap", ""):
        return ["Install the packages bubblewrap and util-linux."]
    if "someone else" in tier.failures.get("bubblewrap", ""):
        return ["Run the agent as the user who owns the workspace."]
    return [_NAMESPACES]
