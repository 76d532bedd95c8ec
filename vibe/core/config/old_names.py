"""What Mistral Vibe's files may hold that is spelt differently here, or has no effect here."""

from typing import Any

TOOL_NAMES = {"read": "read_file", "search_replace": "edit"}
PROFILE_NAMES = {"default": "ask", "smart-approve": "contained"}
MODEL_ALIASES = {"devstral-2": "mistral-medium-3.5"}

_UNUSED_KEYS = """
    api_pool_timeout api_write_timeout applied_migrations compaction_reasoning_limit_tokens connectors console_base_url
    context_warnings disable_welcome_banner_animation displayed_workdir enable_auto_update enable_connectors
    enable_experimental_hooks enable_telemetry enable_update_checks experiment_overrides experiments
    file_watcher_for_autocomplete include_commit_signature managed_shell_tools_enabled narrator_enabled project_context
    raise_on_compaction_failure show_greeting vibe_base_url active_transcribe_model active_tts_model
    enable_system_trust_store show_subagent_status_list voice_mode_enabled sampling_enabled session_prefix
    generate_titles title_prompt_id utility_models vision_model
"""
_UNUSED_PREFIXES = (
    *("vibe_code_", "routed_", "catalog_", "smart_approve", "experimental_", "browser_auth_", "transcribe_", "tts_"),
)
_STATIC_AUTH_KEYS = ("headers", "api_key_env", "api_key_header", "api_key_format")


def is_unused(key: str) -> bool:
    """Keys for Mistral's hosted services and for features that work differently here are accepted in silence."""
    return key in _UNUSED_KEYS.split() or key.startswith(_UNUSED_PREFIXES)


def means_unset(key: str, value: object) -> bool:
    return key == "auto_compact_threshold" and value == -1


def modernise_before_checks(table: dict[str, Any]) -> None:
    if "base_disabled" in table:
        table.setdefault("disabled_tools", table.pop("base_disabled"))
    if isinstance(table.get("log_level"), str):
        table["log_level"] = table["log_level"].upper()
    if isinstance(table.get("mcp_servers"), dict):
        table["mcp_servers"] = {name: _with_auth_table(server) for name, server in table["mcp_servers"].items()}


def _with_auth_table(server: Any) -> Any:
    if not isinstance(server, dict) or not (auth := {key: server[key] for key in _STATIC_AUTH_KEYS if key in server}):
        return server
    return {"auth": auth} | {key: value for key, value in server.items() if key not in auth}


def modernise(table: dict[str, Any]) -> None:
    """Renames within a table whose types are known to be right."""
    for key in ("enabled_tools", "disabled_tools"):
        if key in table:
            table[key] = [TOOL_NAMES.get(name, name) for name in table[key]]
    tools = table.get("tools", {})
    for old, new in TOOL_NAMES.items():
        if old in tools:
            tools[new] = tools.pop(old) | tools.get(new, {})
    if "allowlist" in (bash := tools.get("bash", {})):
        bash["allowlist"] = [prefix.removesuffix(" *") for prefix in bash["allowlist"]]
