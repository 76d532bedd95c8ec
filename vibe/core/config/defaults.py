"""The lowest layer: built-in providers, models and tool rules."""

from typing import Any

DEFAULT_MODEL = "mistral-medium-3.5"
BASE_URL_KEY = "VIBE_API_KEY"
# The variables under which `vibe --setup` saves these vendors' keys, as most other programs do.
VENDOR_KEYS = {
    "ANTHROPIC_API_KEY": "https://api.anthropic.com",
    "OPENAI_API_KEY": "https://api.openai.com",
    "OPENROUTER_API_KEY": "https://openrouter.ai/api",
}

_INTERACTIVE = ["gdb", "pdb", "passwd", "nano", "vim", "vi", "emacs", "screen", "tmux"]
_INTERACTIVE_SHELLS = [f"{shell} -i" for shell in ("bash", "sh", "zsh", "fish", "dash")]

DEFAULTS: dict[str, Any] = {
    "providers": {
        "mistral": {
            "name": "mistral",
            "api_base": "https://api.mistral.ai/v1",
            "api_key_env_var": "MISTRAL_API_KEY",
            "backend": "mistral",
        },
        "llamacpp": {"name": "llamacpp", "api_base": "http://127.0.0.1:8080/v1"},
    },
    "models": {
        DEFAULT_MODEL: {
            "name": "mistral-vibe-cli-latest",
            "provider": "mistral",
            "temperature": 1.0,
            "thinking": "high",
            "thinking_levels": ("off", "high"),
            "supports_images": True,
            "max_context_length": 262_144,
            "input_price": 1.5,
            "output_price": 7.5,
            "cached_input_price": 0.15,
        },
        "devstral-small": {
            "name": "devstral-small-latest",
            "provider": "mistral",
            "thinking_levels": ("off",),
            "input_price": 0.1,
            "output_price": 0.3,
        },
        "local": {"name": "devstral", "provider": "llamacpp"},
    },
    "tools": {
        "bash": {
            "denylist": _INTERACTIVE + _INTERACTIVE_SHELLS,
            "denylist_standalone": ["python", "python3", "ipython", "bash", "sh", "nohup", "su"],
            "sensitive_patterns": ["sudo"],
        },
        "task": {"allowlist": ["explore"]},
    },
}
