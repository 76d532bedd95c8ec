"""Every configuration key, with its type and default. docs/configuration.md says what each does."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Permission = Literal["always", "ask", "never"]
Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


def plain_address(url: str) -> str:
    """The form in which two spellings of one API's address are equal."""
    return url.rstrip("/").removesuffix("/v1")


class Table(Struct, frozen=True):
    """A TOML table."""


class ProviderConfig(Table, frozen=True):
    name: str
    api_base: str
    api_key_env_var: str = ""
    backend: Literal["generic", "mistral"] = "generic"
    api_style: Literal["openai", "reasoning", "anthropic", "openai-responses", "vertex-anthropic"] = "openai"
    reasoning_field_name: str = "reasoning_content"
    emits_finish_reason: bool = True
    extra_headers: dict[str, str] = {}
    project_id: str = ""
    region: str = ""


class ModelConfig(Table, frozen=True):
    """An empty `name` means whichever model the server offers. Prices are in dollars per million tokens."""

    name: str = ""
    provider: str = ""
    alias: str = ""
    display_name: str = ""
    temperature: Amount = 0.2
    top_p: Amount | None = None
    max_output_tokens: Positive | None = None
    max_context_length: Positive | None = None
    auto_compact_threshold: Count | None = None
    supports_images: bool = False
    input_price: Amount = 0.0
    output_price: Amount = 0.0
    cached_input_price: Amount | None = None
    thinking: Thinking = "off"
    thinking_levels: tuple[Thinking, ...] = ("off", "low", "medium", "high", "max")

    @property
    def prices(self) -> tuple[float, float, float]:
        """Of input, cached input and output."""
        cached = self.input_price if self.cached_input_price is None else self.cached_input_price
        return self.input_price, cached, self.output_price


class ToolConfig(Table, frozen=True):
    """None leaves the choice to the profile (`permission`) or the tool. A custom tool's own keys stay in `extra`."""

    permission: Permission | None = None
    allowlist: list[str] = []
    denylist: list[str] = []
    denylist_standalone: list[str] = []
    sensitive_patterns: list[str] = []
    default_timeout: Amount | None = None
    max_timeout: Amount | None = None
    max_output_bytes: Positive | None = None
    max_read_bytes: Positive | None = None
    max_write_bytes: Positive | None = None
    max_content_bytes: Positive | None = None
    create_parent_dirs: bool = True
    default_max_matches: Positive | None = None
    exclude_patterns: list[str] = []
    codeignore_file: str = ".vibeignore"
    max_todos: Positive | None = None
    user_agent: str | None = None
    extra: dict[str, Any] = {}


class Grants(Table, frozen=True):
    """What one hook or server may reach beyond the sandbox's defaults."""

    read: list[str] = []
    write: list[str] = []
    hosts: list[str] = []
    env: list[str] = []


class McpAuth(Table, frozen=True):
    type: Literal["static", "oauth"] = "static"
    headers: dict[str, str] = {}
    api_key_env: str = ""
    api_key_header: str = "Authorization"
    api_key_format: str = "Bearer {token}"
    scopes: list[str] = []
    client_id: str | None = None
    client_secret_env: str = ""
    client_metadata_url: str | None = None
    redirect_port: Port = 47823


class McpServerConfig(Table, frozen=True):
    """Static credentials written on the server itself are moved into `auth`. The loader sets `origin`."""

    name: str
    transport: Literal["stdio", "http", "streamable-http", "sse"]
    prompt: str | None = None
    startup_timeout_sec: Amount = 10.0
    tool_timeout_sec: Amount = 60.0
    disabled: bool = False
    disabled_tools: list[str] = []
    command: str | list[str] = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    auth: McpAuth | None = None
    sandbox: bool | Grants = True
    origin: Literal["user", "project"] = "user"


class SandboxConfig(Table, frozen=True):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt"] = "auto"
    read: list[str] = []
    write: list[str] = []
    allow_hosts: list[str] = []
    allow_env: list[str] = []
    host_ports: list[Port] = []
    open_ports: list[Port] = []
    max_memory_mb: Positive = 8192
    max_processes: Positive = 2048


class LimitsConfig(Table, frozen=True):
    """Ceilings for one turn."""

    max_steps: Positive = 500
    max_seconds: Amount = 7200.0
    max_cost: Amount = 20.0


class UndoConfig(Table, frozen=True):
    max_file_mb: Positive = 100
    max_snapshot_mb: Positive = 1000
    max_store_mb: Positive = 1000


class WebSearchConfig(Table, frozen=True):
    provider: Literal["mistral", "searxng"] = "mistral"
    url: str = ""


class TranscriptionConfig(Table, frozen=True):
    provider: str = "mistral"
    model: str = "voxtral-mini-transcribe-3"
    language: str = ""


class SessionLogging(Table, frozen=True):
    enabled: bool = True
    save_dir: str = ""


class Config(Table, frozen=True):
    """Arrays of named tables are held by name, and models by alias."""

    active_model: str = ""
    allowed_models: list[str] = []
    providers: dict[str, ProviderConfig] = {}
    models: dict[str, ModelConfig] = {}
    compaction_model: ModelConfig | None = None
    auto_compact_threshold: Count | None = None
    compaction_max_output_tokens: Positive = 80_000
    compaction_thinking: Thinking | None = None
    output_limit_retries: Count = 6
    output_token_reserve: Count = 4096
    api_timeout: Amount = 720.0
    api_retry_max_elapsed_time: Amount = 300.0
    api_connect_timeout: Amount = 10.0
    api_stream_idle_timeout: Amount | None = None

    default_agent: str = "contained"
    enable_auto_approve: bool = True
    tools: dict[str, ToolConfig] = {}
    enabled_tools: list[str] = []
    disabled_tools: list[str] = []
    enabled_agents: list[str] = []
    disabled_agents: list[str] = []
    installed_agents: list[str] = []
    enabled_skills: list[str] = []
    disabled_skills: list[str] = []
    tool_paths: list[str] = []
    agent_paths: list[str] = []
    skill_paths: list[str] = []
    mcp_servers: dict[str, McpServerConfig] = {}
    enable_mcp: bool = True
    enable_subagents: bool = True
    enable_background_processes: bool = True
    max_subagents: Count = 32
    max_concurrent_subagents: Positive = 32

    sandbox: SandboxConfig = SandboxConfig()
    limits: LimitsConfig = LimitsConfig()
    undo: UndoConfig = UndoConfig()
    web_search: WebSearchConfig = WebSearchConfig()
    transcription: TranscriptionConfig = TranscriptionConfig()

    system_prompt_id: str = "cli"
    compaction_prompt_id: str = "compact"
    include_model_info: bool = True
    include_project_context: bool = True
    include_prompt_detail: bool = True

    session_logging: SessionLogging = SessionLogging()
    enable_otel: bool = False
    otel_endpoint: str = ""
    otel_redaction: Literal["default", "strict", "none"] = "default"
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = "WARNING"
    worktree_limit: Count = 15

    theme: str = "auto"
    ask_confirmation_on_exit: bool = True
    autocopy_to_clipboard: bool = True
    cursor_blink: bool = True
    enable_mouse_capture: bool = True
    enable_notifications: bool = True
    show_thinking_nodes: bool = True
