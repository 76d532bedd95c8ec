"""The frame of a page."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from vibe.headless.page.blocks import element

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
"""


def write_page(target: Path | int, title: str, subtitle: str, body: Iterable[str]) -> None:
    """To a path or a descriptor. A new file is as private as the journals that it shows."""
    style = Path(__file__).with_name("style.css").read_text("utf-8")
    opener, owned = partial(os.open, mode=0o600), isinstance(target, Path)
    with open(target, "w", encoding="utf-8", errors="replace", opener=opener, closefd=owned) as file:
        file.write(f"{HEAD}{element('title', title)}\n<style>\n{style}</style>\n<main>\n")
        file.write(f"<header>{element('h1', title)}{element('p', subtitle)}</header>\n")
        file.writelines(body)
        file.write("\n</main>\n</html>\n")
