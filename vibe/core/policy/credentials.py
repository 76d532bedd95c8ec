"""How to tell a secret: by its name, by the look of its value, or by a well-known format."""

import re
from collections.abc import Iterator
from functools import cache

PLACEHOLDER = r"\[redacted:\w+:[0-9a-f]+\]"

# How a stand-in such as your_access_token_1 begins, and a random token all but never.
_WORDS = r"(?:[a-z]{2,20}[_-]){3}|(?:[A-Z]{2,20}_){3}"

# Each format's fixed start, its name, and the rest. Where there is a group, only that part is secret.
FORMATS: dict[str, tuple[str, str]] = {
    "AKIA": ("aws_key_id", r"[A-Z0-9]{16}(?<!EXAMPLE)\b"),
    "ASIA": ("aws_key_id", r"(?=[A-Z]*\d)[A-Z2-7]{16}\b"),
    "secret_access_key": ("aws_secret", r"""["']? {0,3}[=:] {0,3}["']?([A-Za-z0-9/+]{40})(?![\w/+])"""),
    "SECRET_ACCESS_KEY": ("aws_secret", r"""["']? {0,3}[=:] {0,3}["']?([A-Za-z0-9/+]{40})(?![\w/+])"""),
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), ("github_token", r"[A-Za-z0-9]{36,255}")),
    "github_pat_": ("github_token", r"\w{50,255}"),
    "glpat-": ("gitlab_token", r"[\w-]{20,255}"),
    "sk-": ("api_key", r"(?=(?:[A-Za-z0-9]{0,19}+[_-]){0,6}+[A-Za-z0-9]{20})[\w-]{20,400}"),
    **dict.fromkeys(("sk_live_", "rk_live_", "sk_test_", "whsec_"), ("stripe_key", r"[A-Za-z0-9]{20,255}")),
    "xox": ("slack_token", r"[abeprs]-\d[A-Za-z0-9-]{15,255}"),
    "hooks.slack.com/services/": ("slack_webhook", r"T\w{6,20}/B\w{6,20}/(\w{20,40})"),
    "AIza": ("google_key", r"[\w-]{35}(?![\w-])"),
    "GOCSPX-": ("google_secret", r"[\w-]{28}"),
    "ya29.": ("google_token", r"[\w.-]{40,2000}"),
    "npm_": ("npm_token", r"[A-Za-z0-9]{36}\b"),
    "pypi-AgE": ("pypi_token", r"[\w-]{50,2000}"),
    "hf_": ("huggingface_token", r"[A-Za-z0-9]{34}\b"),
    "gsk_": ("api_key", r"[A-Za-z0-9]{52}\b"),
    "xai-": ("api_key", r"[A-Za-z0-9]{80}\b"),
    "SG.": ("sendgrid_key", r"[\w-]{22}\.[\w-]{43}"),
    "dckr_pat_": ("docker_token", r"[\w-]{27,64}"),
    "AGE-SECRET-KEY-1": ("age_key", r"[A-Z0-9]{58}"),
    "eyJ": ("jwt", r"(?<![_-]eyJ)[\w-]{10,1000}+\.eyJ[\w-]{10,2800}+\.[\w-]{16,1000}"),
    "Bearer ": ("bearer_token", rf"(?!{_WORDS})(?=[a-zA-Z._~+/-]{{0,80}}\d)([\w.~+/-]{{24,2000}}=*)"),
    "://": (
        "url_password",
        r"[\w.%+-]{0,80}+:(?!(?:my|test)?(?:pass|password|secret)123@)(?=([\w.%+=~!-]{8,200}+)@)(?=[^@]*?[A-Za-z])(?=[^@]*?(?<!%)(?<!%\d)\d)",
    ),
}
KEY_HEADER = "PRIVATE KEY"
KEY_LINE = r"[A-Za-z0-9+/]{20,}={0,2}"
LONGEST_KEY = 16_000

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY")
_SECRET_PARTS = {"AUTH", "AUTHORIZATION", "COOKIE", "KEYS", "PASS", "PAT", "PW", "SALT", "SECRETS", "WEBHOOK"}
_SURELY_SECRET = r"PASS|PW|SECRET|CREDENTIAL|SALT|(TOKEN|AUTH|AUTHORIZATION|PAT|(?<!_)KEYS?)$|(API|ACCESS|PRIVATE)_KEY"
# A name that ends in one of these tells about a secret, and does not hold it.
_ABOUT = "ALGORITHM BACKEND DIR DOMAIN ENABLED ENDPOINT ENV EXPIRY FILE HEADER HOST ID METHOD MODE NAME PATH PREFIX"
_ABOUT += " COMMIT PROVIDER SHA SOCK TTL TYPE URI URL USER USERNAME VAR VERSION"


@cache
def pattern_of(start: str) -> re.Pattern[str]:
    """A token starts a word, or follows an escaped newline. Leading with its fixed text keeps the search fast."""
    fixed = re.escape(start)
    border = rf"(?:(?<![A-Za-z0-9]{fixed})|(?<=\\[nt]{fixed}))" if start[0].isalnum() else ""
    return re.compile(fixed + border + FORMATS[start][1], re.ASCII)


def key_lines(text: str) -> Iterator[str]:
    """The lines of each private key. They may be numbered, quoted or part of a diff, and the key cut short."""
    for header in re.finditer(rf"{KEY_HEADER}(?: BLOCK)?-----", text):
        end = header.end()
        stop = text.find("-----", end, end + LONGEST_KEY)
        for line in re.compile(KEY_LINE).finditer(text, end, stop if stop >= 0 else end + LONGEST_KEY):
            first = end == header.end()
            if line.start() - end > 150 or (first and (len(line[0]) < 40 or line[0].isalpha())):
                break
            end = line.end()
            yield line[0][1:] if text[line.start() - 1] == "\\" else line[0]


def names_secret(name: str) -> bool:
    parts = name.upper().replace("-", "_").split("_")
    secret = any(part in _SECRET_PARTS or part.endswith(_SECRET_WORDS) for part in parts) or "PWD" in parts[1:]
    return secret and not names_no_secret(name)


def names_no_secret(name: str) -> bool:
    """Whether the name speaks against it, however random the value."""
    name = name.upper().replace("-", "_")
    return name.rpartition("_")[2] in _ABOUT.split() or "PUBLI" in name or name.startswith("GIT_CONFIG")


def may_be_a_name(name: str, value: str) -> bool:
    """As in SORT_KEY=created_at or AUTH_SERVER=login.example.com, whose values ordinary code holds as well."""
    surely_secret = re.search(_SURELY_SECRET, name.upper().replace("-", "_"))
    return not surely_secret and re.fullmatch(r"[a-z]{1,15}([._-][a-z]{1,15}){0,2}", value) is not None


def looks_random(value: str) -> bool:
    runs = re.findall(r"[A-Za-z0-9+]{16,}", value) if len(value) >= 16 else ()
    return any(not run.isalpha() and not run.isdigit() for run in runs)


def is_distinctive(value: str) -> bool:
    """Whether it would not also turn up in ordinary text, as `postgres` or `3600` would."""
    plain_word = value.isalpha() and (value.islower() or value.isupper() or value.istitle())
    return len(value) >= (13 if plain_word or value.isdigit() else 8)
