"""The choices of the first run."""

from typing import Any, NamedTuple

from vibe.protocol.methods.setup import ApiStyle


class Choice(NamedTuple):
    """`api_base` is None for a provider that is configured already, and empty where the user must give one."""

    name: str
    title: str
    summary: str
    api_base: str | None
    hint: str
    needs_key: bool = False
    api_style: ApiStyle = "openai"


def _hosted(title: str, api_base: str | None, keys_page: str, summary: str, style: ApiStyle = "openai") -> Choice:
    return Choice(title.lower(), title, summary, api_base, f"Create a key at {keys_page}", True, style)


def _local(name: str, title: str, port: int, hint: str) -> Choice:
    return Choice(name, title, f"A local server, on port {port}", f"http://127.0.0.1:{port}/v1", hint)


CHOICES = (
    _hosted("Mistral", None, "console.mistral.ai", "Mistral's API"),
    _hosted("Anthropic", "https://api.anthropic.com", "console.anthropic.com", "Claude models", "anthropic"),
    _hosted("OpenAI", "https://api.openai.com/v1", "platform.openai.com/api-keys", "GPT models", "openai-responses"),
    _hosted("OpenRouter", "https://openrouter.ai/api/v1", "openrouter.ai/keys", "Many makers' models with one key"),
    Choice("", "Another provider", "Any OpenAI-compatible address", "", "The address usually ends in /v1."),
    _local("llamacpp", "llama.cpp", 8080, "Start llama-server first, with a model that can call tools."),
    _local("ollama", "Ollama", 11434, "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768; its default is too small."),
    _local("lmstudio", "LM Studio", 1234, "Load a model and start the server in LM Studio first."),
)


def choices_for(config: dict[str, Any]) -> tuple[Choice, ...]:
    """The provider in use comes first, since its key may be all that is missing."""
    name = config["models"][config["active_model"]]["provider"]
    provider = next(one for one in config["providers"] if one["name"] == name)
    if name == "mistral" or not provider["api_key_env_var"]:
        return CHOICES
    hint = f"The key for {provider['api_base']}"
    return (Choice(name, name, "The provider in your config.toml", None, hint, needs_key=True), *CHOICES)
