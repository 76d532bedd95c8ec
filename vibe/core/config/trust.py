"""Which folders' files may load."""

from pathlib import Path

from vibe.core.config.places import Places


class Trust:
    def __init__(self, places: Places) -> None:
        self._places = places

    def project_dirs(self, warnings: list[str]) -> tuple[Path, ...]:
        places = self._places
        return places.roots if places.options.trust_workspace else places.roots[1:]
