"""Reads a server's error: what it says, and whether waiting, shrinking or stopping is the answer."""

import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from vibe.core.config.schema import ProviderConfig
from vibe.core.models.errors import ContextOverflow, ImageRejected, ModelError, Refused, Temporary

MAX_WORDS = 600
SHORTEST_SECRET = 6
OVERFLOW = (
    r"context[ _](length|window|size|limit)|prompt is too long|too many (input )?tokens|request_too_large"
    r"|maximum (prompt|model|input) length|input (is too long|token count)|model_context|reduce the length"
    r"|n_keep|prompt token count|model token limit|tokens\) is too long"
)
WINDOW = (
    r'n_ctx(?:": ?|: | \()(\d+)|(\d+) maximum|\d+ \+ \d+ > (\d+)|maximum number of tokens allowed \((\d+)'
    r"|(?:(?:context|model|prompt) (?:length|window|size|limit))(?: is| of| only|:)* \(?(\d+)\b(?! \+)"
    r"|(?:limit of|token limit:) (\d+)"
)
OUTPUT_LIMIT = r"max_tokens|(in|for) the (completion|output)|requested [1-9]\d* output tokens"
QUOTA = (
    r"insufficient[ _](quota|balance|credit|funds)|credit balance|exceeded your current quota|usage[ _]limit"
    r"|(monthly|daily|weekly|billing|spend\w*) [\w ]{0,20}(quota|limit|cap)|per (month|day)"
    r"|quota [\w ]{0,20}(spent|exhausted|used up)"
)
IMAGE = r"image|multimodal|mmproj|pixel"
BAD_REQUEST = r"invalid_request|invalid_prompt|bad_?request"
BAD_CALL = r"pars(e|ing) tool call|tool_use_failed"
# These come with a status that would otherwise promise that waiting helps.
LASTING = (
    r"_policy(_violation)?\b|data_residency|(authentication|permission|billing)_error"
    r"|more system memory|unexpected endpoint"
)
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def diagnose(
    provider: ProviderConfig, key: str | None, status: int, headers: Mapping[str, str], body: bytes, has_images: bool
) -> ModelError:
    """`status` is 200 for an error that came inside a stream."""
    text = without_secrets(body.decode(errors="replace"), provider, key)
    words = without_secrets(_words(text), provider, key)[:MAX_WORDS]

    def says(pattern: str) -> bool:
        # A validation error quotes the request, in which anything may stand.
        return re.search(pattern, words if '"input":' in text else text, re.I) is not None

    message = f"{provider.name} answered {status}: {words}" if status != 200 else f"{provider.name} failed: {words}"
    if status == 200 and (code := re.search(r'"code": ?"?([45]\d\d)\b', text)):
        status = int(code[1])
    wait = requested_wait(headers, words)
    limited = status == 429 or (status == 200 and says("rate.?limit"))
    if 300 <= status < 400:
        target = without_secrets(headers.get("location", "").partition("?")[0], provider, key)
        return ModelError(f"{provider.name} redirects to {target}. If you trust that address, make it the api_base.")
    if status == 401 or (status == 403 and says(r"key|token|auth")):
        remedy = f"Check {provider.api_key_env_var}." if provider.api_key_env_var else "Set api_key_env_var for it."
        return ModelError(followed_by(message, remedy), "unauthorized")
    if status == 402 or (says(QUOTA) and (wait is None or not limited)):
        return ModelError(followed_by(message, f"It resets {reset_time(wait)}.") if wait else message)
    if limited and not says("request too large"):
        return Temporary("rate_limit", message, wait)
    if says(BAD_CALL):  # The error quotes the model's call, in which anything may stand.
        return Temporary("malformed", message)
    if has_images and (status == 413 or (says(IMAGE) and not says(OVERFLOW))):
        return ImageRejected(message)
    if status in (413, 429) or says(OVERFLOW):
        found = re.search(WINDOW, re.sub(r"(?<=\d),(?=\d{3})", "", text), re.I)
        blamed = "max_tokens max_completion_tokens" if says(OUTPUT_LIMIT) else ""
        return ContextOverflow(message, int(found[found.lastindex or 0]) if found else None, blamed)
    if status in (400, 422) or (status == 200 and says(BAD_REQUEST)) or says("raise_exception|jinja"):
        return Refused(message, text)
    if (status in (200, 408, 409, 425) or (status >= 500 and status != 501)) and not says(LASTING):
        return Temporary("server_error", message, wait)
    if status == 404:
        return ModelError(followed_by(message, "Check the provider's api_base and the model's name."))
    return ModelError(message)


def followed_by(message: str, sentence: str) -> str:
    return f"{message}{'' if message.endswith(('.', '!', '?')) else '.'} {sentence}"


def without_secrets(text: str, provider: ProviderConfig, key: str | None) -> str:
    for secret in (key, *provider.extra_headers.values()):
        if len(token := (secret or "").strip().rpartition(" ")[2]) >= SHORTEST_SECRET:
            text = text.replace(token, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def requested_wait(headers: Mapping[str, str], words: str) -> float | None:
    number = r"\d{1,12}(?:\.\d+)?"
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(number, value := headers.get(name, "").strip()):
            return float(value) * unit
    if value:
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    if phrase := re.search(rf"(?:try again|retry) in ((?:{number} ?(?:ms|[hms]))+)", words, re.I):
        parts = re.findall(rf"({number}) ?(ms|[hms])", phrase[1].lower())
        return sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in parts)
    return None


def reset_time(wait: float) -> str:
    return time.strftime("on %Y-%m-%d at %H:%M %Z", time.localtime(time.time() + min(wait, 1e9)))


def _words(text: str) -> str:
    """The sentence in an error body, on one line and without control characters."""
    try:
        found: Any = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        found = re.sub(r"<[^<>]*>", " ", text)
    while not isinstance(found, str):
        if isinstance(found, list) and found:
            found = found[0]
        elif isinstance(found, dict) and isinstance(found.get("metadata"), dict) and found["metadata"].get("raw"):
            return _words(str(found["metadata"]["raw"]))  # OpenRouter keeps the words of the provider behind it here.
        elif isinstance(found, dict) and (inner := found.get("error") or found.get("message") or found.get("detail")):
            found = inner
        elif isinstance(found, dict) and "msg" in found:
            found = f"{found['msg']}: {found.get('loc', '')}"
        else:
            found = text
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", found).strip() or "(no explanation)"
