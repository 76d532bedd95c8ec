"""How strongly this machine can confine a process."""

from typing import Literal

from msgspec import Struct

TierName = Literal["bubblewrap", "landlock", "seatbelt", "none", "off"]


class Tier(Struct, frozen=True):
    """`failures` says why each stronger back end could not be used."""

    name: TierName
    failures: dict[str, str] = {}

    @property
    def confines(self) -> bool:
        return self.name not in ("none", "off")

    @property
    def headline(self) -> str:
        return _HEADLINES[self.name]

    @property
    def summary(self) -> str:
        why = "; ".join(f"{name}: {failure}" for name, failure in self.failures.items())
        return self.headline + (f" ({why})" if why else "")


_HEADLINES: dict[TierName, str] = {
    "bubblewrap": "Commands run in a bubblewrap sandbox",
    "landlock": "Commands run in a reduced sandbox, Landlock with seccomp",
    "seatbelt": "Commands run in a Seatbelt sandbox",
    "none": "No sandbox works here",
    "off": "The sandbox is switched off by --no-sandbox",
}
