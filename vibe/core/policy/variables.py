"""The user's variables that commands do not inherit. Naming one asks for it, and the yes is for that command."""

import re
from collections.abc import Iterable
from pathlib import Path

from vibe.core.config.settings import Settings
from vibe.core.sandbox import environment

# Bash sets these itself, or they describe a terminal that commands do not have.
_SHELLS_OWN = r"_|(OLD)?PWD|SHLVL|E?UID|HOSTNAME|(OS|HOST|MACH)TYPE|IFS|PS\d|BASH\w*|COLUMNS|LINES|VIRTUAL_ENV|XDG_\w+"


def withheld(settings: Settings, names: Iterable[str], confined: bool) -> list[str]:
    known = {name: value for name in names if (value := settings.variables.get(name))}
    if not known:
        return []
    given = (
        environment.inherited(settings.environ, settings.roots, confined=confined)
        | environment.granted(known, (*settings.config.sandbox.allow_env, *settings.options.allow_env))
        | environment.cache_variables(Path())
        | environment.proxy_variables(0)
    )
    return sorted(name for name in known if name not in given and not re.fullmatch(_SHELLS_OWN, name))
