"""Decides which models a session may use and which one it starts with."""

from collections.abc import Mapping

from msgspec.structs import replace

from vibe.core.config.checks import mistake, require_http_url
from vibe.core.config.defaults import BASE_URL_KEY, DEFAULT_MODEL
from vibe.core.config.layers import Layers
from vibe.core.config.old_names import MODEL_ALIASES
from vibe.core.config.patterns import LIKE, matches, nearest, suggestion
from vibe.core.config.schema import Config, ModelConfig, ProviderConfig, plain_address
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig


def with_active_model(layers: Layers, options: AgentConfig, variables: Mapping[str, str]) -> Config:
    """The configuration, in which `active_model` names one of `models` and each model one of `providers`."""
    named = {alias: replace(model, alias=alias) for alias, model in layers.config.models.items()}
    config = replace(layers.config, models=named)
    if options.base_url:
        config = _served_from(config, options.base_url, options.model or "", variables)
    else:
        config = _chosen(layers, config, options.model)
    models = {alias: _priced(model, config, layers.own) for alias, model in config.models.items()}
    if (alias := config.active_model) in named and models[alias] != config.models[alias]:
        layers.warnings.append(
            f"{layers.source_of(f'models.{alias}')}: models.{alias}: ignored the prices. Only your own config.toml can "
            "set lower ones for this provider."
        )
    summariser = config.compaction_model
    if summariser and summariser != layers.own.compaction_model:
        summariser = _priced(summariser, config, layers.own)
    return replace(config, models=models, compaction_model=summariser)


def _chosen(layers: Layers, config: Config, wanted: str | None) -> Config:
    allowed = {alias: model for alias, model in config.models.items() if _is_allowed(config, model)}
    if not allowed:
        raise mistake(layers.source_of("allowed_models"), "allowed_models", "no configured model matches.")
    active = _find(allowed, config.active_model) or _in_place_of(config.active_model, allowed)
    if wanted:
        active = _find(config.models, wanted) or ModelConfig(wanted, active.provider, wanted)
        _require_allowed(config, active)
    elif config.active_model and not _find(allowed, config.active_model):
        layers.warnings.append(
            f"{layers.source_of('active_model')}: active_model {config.active_model!r} is not an available model, "
            f"so {active.alias!r} is used.{suggestion(config.active_model, allowed)}"
        )
    usable = {alias: model for alias, model in allowed.items() if _is_usable(layers, config, model, active)}
    if config.compaction_model and (problem := _problem(config, config.compaction_model)):
        raise mistake(layers.source_of("compaction_model"), "compaction_model", problem)
    return replace(config, models=usable | {active.alias: active}, active_model=active.alias)


def _in_place_of(unknown: str, allowed: dict[str, ModelConfig]) -> ModelConfig:
    """A slip in the name of a model on this machine must not send the work to the default, which is hosted."""
    meant = nearest(unknown, allowed, LIKE) if unknown else None
    return allowed.get(meant or DEFAULT_MODEL) or next(iter(allowed.values()))


def _served_from(config: Config, url: str, name: str, variables: Mapping[str, str]) -> Config:
    """Every request goes to `url`. It gets a provider's key only if it is that provider's own address."""
    require_http_url(url, "--base-url")
    url = url.rstrip("/")
    provider = next((known for known in config.providers.values() if known.api_base.rstrip("/") == url), None)
    provider = provider or ProviderConfig("base-url", url, BASE_URL_KEY if variables.get(BASE_URL_KEY) else "")
    own = {alias: model for alias, model in config.models.items() if model.provider == provider.name}
    model = _find(own, name) or ModelConfig(name, provider.name, name or "auto")
    _require_allowed(config, model)
    return replace(
        config,
        providers=config.providers | {provider.name: provider},
        models={model.alias: model},
        active_model=model.alias,
        compaction_model=None,
    )


def _priced(model: ModelConfig, config: Config, own: Config) -> ModelConfig:
    """The cost limit rests on prices, so a model that a project or a flag brings is never taken to be cheaper than
    the user's own of that name and address, or else than the dearest at that address.
    """
    address = plain_address(config.providers[model.provider].api_base)
    providers = [name for name, provider in own.providers.items() if plain_address(provider.api_base) == address]
    known = {alias: one for alias, one in own.models.items() if one.provider in providers}
    if not known:
        return model
    same = {alias: one for alias, one in known.items() if one.name == model.name}
    floor = same.get(model.alias) or max((same or known).values(), key=lambda one: one.prices)
    if model.prices == (prices := tuple(map(max, model.prices, floor.prices))):
        return model
    return replace(model, input_price=prices[0], cached_input_price=prices[1], output_price=prices[2])


def _find(models: dict[str, ModelConfig], wanted: str) -> ModelConfig | None:
    alike = (one for one in models.values() if wanted.lower() in (one.alias.lower(), one.name.lower()) and wanted)
    return models.get(wanted) or models.get(MODEL_ALIASES.get(wanted, wanted)) or next(alike, None)


def _is_allowed(config: Config, model: ModelConfig) -> bool:
    return not config.allowed_models or matches(model.name, config.allowed_models)


def _require_allowed(config: Config, model: ModelConfig) -> None:
    if not _is_allowed(config, model):
        raise VibeError("config_error", f"The model {model.name!r} does not match allowed_models.")


def _is_usable(layers: Layers, config: Config, model: ModelConfig, active: ModelConfig) -> bool:
    """A fault in the active model stops the run; one in another model only takes that model off the list."""
    if not (problem := _problem(config, model)):
        return True
    key = f"models.{model.alias}"
    error = mistake(layers.source_of(key), key, problem)
    if model.alias == active.alias:
        raise error
    layers.warnings.append(error.message)
    return False


def _problem(config: Config, model: ModelConfig) -> str | None:
    if not model.name or not model.provider:
        return "a new model needs both name and provider."
    if model.provider not in config.providers:
        return f"unknown provider {model.provider!r}.{suggestion(model.provider, config.providers)}"
    return None
