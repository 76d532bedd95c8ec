"""Saves a provider and its key."""

import re
from itertools import count

import msgspec

from vibe.core.config.checks import mistake, require_http_url
from vibe.core.config.editing import editing_config
from vibe.core.config.keys import read_dotenv, write_keyring
from vibe.core.config.patterns import suggestion
from vibe.core.config.saving import save_variables
from vibe.core.config.schema import ProviderConfig
from vibe.core.config.settings import Settings
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.setup import CheckParams, KeyStore, Saved, SaveParams


def chosen_provider(settings: Settings, params: CheckParams) -> ProviderConfig:
    """A new address gets a name and a variable of its own, so that it never receives another provider's key."""
    key, known = params.key.strip(), settings.user_config.providers
    if not re.fullmatch(r"[!-~]{0,8192}", key):
        raise VibeError("invalid_params", "A key is one word of plain characters. Copy it again.")
    if params.api_base is None:
        if params.provider not in known:
            raise mistake("provider", params.provider, f"not configured.{suggestion(params.provider, known)}")
        provider = known[params.provider]
    else:
        url = params.api_base.strip().rstrip("/")
        require_http_url(url, "The address")
        same = (one for one in known.values() if one.api_base.rstrip("/") == url)
        name = _unused(re.sub(r"[^a-z0-9]+", "-", params.provider.lower()).strip("-") or "custom", "-", set(known))
        provider = next(same, ProviderConfig(name, url, api_style=params.api_style))
    if not key or provider.api_key_env_var:
        return provider
    stem = re.sub(r"\W|^(?=\d)", "_", provider.name.upper())
    variable = _unused(f"{stem}_API_KEY", "_", {one.api_key_env_var for one in known.values()})
    return msgspec.structs.replace(provider, api_key_env_var=variable)


def save_provider(settings: Settings, params: SaveParams) -> Saved:
    provider, key, config = chosen_provider(settings, params), params.key.strip(), settings.user_config
    own = {alias: model for alias, model in config.models.items() if model.provider == provider.name}
    fitting = [alias for alias, model in own.items() if params.model in (None, alias, model.name)]
    if not fitting and not params.model:
        raise VibeError("invalid_params", f"Name a model of {provider.name}.")
    alias = config.active_model if config.active_model in fitting else next(iter(fitting), None)
    with editing_config(settings) as editor:
        if provider.name not in config.providers:
            entry = {"name": provider.name, "api_base": provider.api_base, "api_style": provider.api_style}
            editor.set(["providers", provider.name], entry | {"api_key_env_var": provider.api_key_env_var})
        elif provider != config.providers[provider.name]:
            editor.set(["providers", provider.name, "api_key_env_var"], provider.api_key_env_var)
        if alias is None:
            alias = _unused(params.model or "", "-", set(config.models))
            model = {"name": params.model, "provider": provider.name, "alias": alias}
            editor.set(["models", alias], model | _list_prices(provider, params.model or ""))
        editor.set(["active_model"], alias)
        stored_in = _store(settings, provider.api_key_env_var, key) if key else None
    in_environment = settings.environ.get(provider.api_key_env_var)
    shadowed = bool(key and in_environment and in_environment != key)
    return Saved(stored_in, provider.api_key_env_var, shadowed, alias, str(settings.home))


def _list_prices(provider: ProviderConfig, model: str) -> dict[str, float]:
    """The cost limit rests on these. They come from a table that ships with the library, not from the network."""
    from genai_prices import Usage, calc_price

    # A small request, as a large one may fall in a dearer tier.
    samples = {
        "input_price": Usage(input_tokens=1000),
        "cached_input_price": Usage(input_tokens=1000, cache_read_tokens=1000),
        "output_price": Usage(output_tokens=1000),
    }
    try:
        return {
            key: float(calc_price(usage, model, provider_api_url=provider.api_base).total_price * 1000)
            for key, usage in samples.items()
        }
    except LookupError:
        return {}


def _store(settings: Settings, variable: str, key: str) -> KeyStore:
    dotenv = settings.home / ".env"
    if not write_keyring(variable, key):
        save_variables(dotenv, {variable: key})
        return "dotenv"
    if variable in read_dotenv(dotenv):  # The old key there would win over the new one.
        save_variables(dotenv, {variable: ""})
    return "keyring"


def _unused(name: str, joint: str, taken: set[str]) -> str:
    return name if name not in taken else next(one for n in count(2) if (one := f"{name}{joint}{n}") not in taken)
