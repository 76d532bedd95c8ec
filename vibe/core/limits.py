"""Ceilings on a turn's steps, time and cost, which subagents share, and the breaker for a model that repeats itself."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vibe.protocol.entries import Effect
from vibe.protocol.objects import Limit, Usage

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings

DESCRIPTIONS: dict[Limit, str] = {
    "turn_limit": "The limit on model calls is reached.",
    "token_limit": "The limit on tokens is reached.",
    "price_limit": "The limit on cost is reached.",
    "deadline": "The time limit is reached.",
    "repeat_limit": "The model keeps making the same call and getting the same result.",
}


class LimitReached(Exception):
    def __init__(self, limit: Limit) -> None:
        self.limit: Limit = limit


class Budget:
    """A limit from the config holds for each turn. One from a flag takes its place, and holds for the whole run."""

    def __init__(self) -> None:
        self._spent: dict[Limit, float] = {"turn_limit": 0, "token_limit": 0, "price_limit": 0}
        self._allowance: dict[Limit, float] = {}
        self._ceiling: dict[Limit, float] = {}

    def start_turn(self, settings: Settings) -> None:
        options, defaults = settings.options, settings.config.limits
        limits: dict[Limit, tuple[float | None, float]] = {
            "turn_limit": (options.max_turns, defaults.max_steps),
            "token_limit": (options.max_session_tokens, math.inf),
            "price_limit": (options.max_price, defaults.max_cost),
            "deadline": (options.time_limit, defaults.max_seconds),
        }
        for limit, (flag, default) in limits.items():
            self._allowance[limit] = (default or math.inf) if flag is None else flag
            if flag is None or limit not in self._ceiling:
                self.renew(limit)

    def renew(self, limit: Limit) -> None:
        self._ceiling[limit] = self._used(limit) + self._allowance[limit]

    def spend(self, usage: Usage, cost: float) -> None:
        self._spent["turn_limit"] += 1
        self._spent["token_limit"] += usage.total_tokens
        self._spent["price_limit"] += cost

    def reached(self) -> Limit | None:
        for limit, ceiling in self._ceiling.items():
            # A free model may run under a price limit of zero.
            if self._used(limit) >= ceiling and (limit != "price_limit" or self._used(limit)):
                return limit
        return None

    def seconds_left(self) -> float | None:
        left = self._ceiling["deadline"] - time.monotonic()
        return left if math.isfinite(left) else None

    def _used(self, limit: Limit) -> float:
        return time.monotonic() if limit == "deadline" else self._spent[limit]


class RepeatBreaker:
    """Counts the steps in a row that brought nothing new. A short cycle of calls counts too."""

    WARN_AT = 4
    STOP_AT = 12
    WARNING = "You keep making the same call and getting the same result. Try something else, or say what blocks you."

    def __init__(self) -> None:
        self.streak = 0
        self._recent: deque[int] = deque(maxlen=4)

    def note(self, effects: Sequence[Effect]) -> None:
        calls = (
            (effect.call.name, effect.call.arguments, effect.state.output_text) for effect in effects if effect.call
        )
        signature = hash(tuple(calls))
        self.streak = self.streak + 1 if signature in self._recent else 0
        self._recent.append(signature)
