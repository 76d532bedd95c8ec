"""Programs whose job is to start another."""

import re

from msgspec import Struct

from vibe.core.policy.words import Word, unknown

# Each pattern matches all that may stand before the inner command, each word followed by a NUL.
_OPTIONS = {
    **dict.fromkeys(("command", "exec", "nohup"), ""),
    "time": r"(-p\0)?",
    "env": r"(\w+=[^\0]*\0)*",
    "nice": r"(-n\0?\d+\0)?",
    "stdbuf": r"(-[ioe]\w+\0)+",
    "timeout": r"(-[ks]\0?\w+\0|--[a-z-]+(=\w+)?\0)*[\d.]+[smhd]?\0",
    "xargs": r"(-[0rt]+\0|-[nLP]\0?\d+\0|-d\0[^\0]+\0)*",
    "setsid": r"(-\w+\0)*",
    "sudo": r"(-[ug]\0\w+\0|-\w+\0|\w+=[^\0]*\0)*",
}
_TRANSPARENT = {"command", "time", "env", "nice", "stdbuf", "timeout", "xargs"}


class Inner(Struct):
    """What a wrapper starts: a command, or a script. A `transparent` wrapper adds no effect of its own."""

    words: list[Word]
    transparent: bool
    assigned: list[str] = []
    script: str | None = None


def unwrap(words: list[Word]) -> Inner | None:
    if len(words) < 2:
        return None
    called, *arguments = words
    name = called.text.rpartition("/")[2]
    by_name = called.known and name == called.text
    if name in ("bash", "sh", "zsh", "dash") and len(arguments) > 1 and re.fullmatch(r"-\w*c", arguments[0].text):
        # Another shell, or a login one, does not do just what the script says to Bash.
        plain = by_name and name == "bash" and arguments[0].text == "-c" and arguments[1].text[:1] not in "-+"
        return Inner([], plain, script=arguments[1].text) if arguments[1].known else None
    if name in ("find", "xargs"):
        for index, word in enumerate(arguments):
            if word.text in ("-exec", "-execdir", "-ok", "-okdir", "-I{}", "-I"):
                return Inner(arguments[index + 1 + (word.text == "-I") :], transparent=False)
    match = name in _OPTIONS and re.match(_OPTIONS[name], "".join(f"{word.text}\0" for word in arguments))
    if not match:
        return None
    count = match[0].count("\0")
    own, inner = arguments[:count], arguments[count:]
    if not inner or inner[0].text.startswith("-"):
        return None
    if name == "xargs":
        inner.append(unknown("..."))
    transparent = name in _TRANSPARENT and by_name and all(word.known for word in own)
    return Inner(inner, transparent, [word.text.partition("=")[0] for word in own if re.match(r"\w+=", word.text)])
