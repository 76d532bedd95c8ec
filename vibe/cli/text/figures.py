"""Numbers and paths, as short as they can be read."""

import os


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    value, unit = (number / 1e6, "M") if number >= 999_500 else (number / 1e3, "k")
    return f"{value:.0f}{unit}" if value >= 10 else f"{value:.1f}{unit}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours // 24}d" if hours >= 48 else f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def short_path(path: str) -> str:
    home = os.path.expanduser("~")
    return "~" + path.removeprefix(home) if f"{path}/".startswith(f"{home}/") else path


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))
