import os
import threading

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vibe.core.config import schema
from vibe.protocol.errors import VibeError

OWN_MODEL = """
active_model = "coder"
[[providers]]
name = "office"
api_base = "http://127.0.0.1:9/v1"
api_key_env_var = "OFFICE_KEY"
[[models]]
name = "devstral"
alias = "coder"
provider = "office"
temperature = 0.5
"""


def test_no_file_is_needed_and_none_is_written(machine):
    loaded = machine.load()
    assert (loaded.model.name, loaded.provider.name) == ("mistral-vibe-cli-latest", "mistral")
    assert (loaded.profile.mode, loaded.auto_approve, loaded.warnings) == ("contained", False, [])
    assert list(machine.home.iterdir()) == []


def test_a_project_that_sets_only_a_theme_keeps_the_users_model(machine):
    loaded = machine.load(OWN_MODEL, 'theme = "nord"')
    assert (loaded.model.name, loaded.provider.name, loaded.config.theme) == ("devstral", "office", "nord")


def test_lists_append_tables_merge_by_key_and_providers_replace(machine):
    loaded = machine.load(
        'disabled_tools = ["a"]\n' + OWN_MODEL + "[limits]\nmax_steps = 9",
        """
        disabled_tools = ["b"]
        limits.max_cost = 1
        models.coder.top_p = 0.9
        providers = [{ name = "office", api_base = "http://127.0.0.1:10/v1" }]
        """,
    )
    assert loaded.config.disabled_tools == ["a", "b"]
    assert (loaded.config.limits.max_steps, loaded.config.limits.max_cost) == (9, 1)
    assert (loaded.model.temperature, loaded.model.top_p) == (0.5, 0.9)
    assert loaded.provider.api_key_env_var == ""


def test_a_variable_beats_the_files_and_the_profile_beats_a_variable(machine):
    machine.user_file("agents/mine.toml", 'theme = "profile"')
    env = {"vibe_theme": "123", "VIBE_TOOLS__BASH__PERMISSION": "never", "VIBE_DISABLED_TOOLS": '["x"]'}
    loaded = machine.load('theme = "user"', 'theme = "project"', env | {"VIBE_CURSOR_BLINK": "False"})
    assert (loaded.config.theme, loaded.tool("bash").permission, loaded.offers("x")) == ("123", "never", False)
    assert loaded.config.cursor_blink is False
    assert machine.load(env=env, agent="mine").config.theme == "profile"


def test_a_bad_variable_is_skipped_with_a_warning(machine):
    loaded = machine.load(env={"VIBE_API_TIMEOUT": "soon", "VIBE_THEME": "", "VIBE_UNRELATED": "1"})
    assert (loaded.config.api_timeout, loaded.config.theme) == (720, "auto")
    assert [warning.split(":")[0] for warning in loaded.warnings] == ["VIBE_API_TIMEOUT"]


@pytest.mark.parametrize(
    ("text", "key", "nearest"),
    [
        ('actve_model = "local"', "actve_model", "active_model"),
        ('active_model = "devstral-smal"', "active_model", "devstral-small"),
        ("[sandbox]\nalow_hosts = []", "sandbox.alow_hosts", "allow_hosts"),
        ('[tools.bash]\npermision = "never"', "tools.bash.permision", "permission"),
        ('[[models]]\nname = "m"\nprovider = "mistrall"', "models.m", "mistral"),
    ],
)
def test_a_misspelling_warns_with_the_file_the_key_and_the_nearest_value(machine, text, key, nearest):
    loaded = machine.load(text)
    [warning] = loaded.warnings
    assert warning.startswith(str(machine.home / "config.toml")) and key in warning and f"'{nearest}'." in warning
    assert loaded.model.alias == (nearest if key == "active_model" else "mistral-medium-3.5")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('theme = "x"\napi_timeout = ', "line 2|end of document"),
        ('api_timeout = "soon"', "api_timeout: Expected `float`"),
        ("api_timeout = nan", "api_timeout"),
        ('[tools.bash]\npermission = "alway"', "tools.bash.permission.*nearest valid one is 'always'"),
        ("[sandbox]\nhost_ports = [70000]", "sandbox.host_ports"),
        ('[[providers]]\nname = "p"', "providers.p.api_base: this key is required"),
        ('[[providers]]\nname = "p"\napi_base = "localhost:8080"', "providers.p.api_base.*http://"),
        ('[[mcp_servers]]\nname = "s"\ntransport = "stdio"', "mcp_servers.s.command"),
        ('active_model = "m"\n[[models]]\nname = "m"\nprovider = "lamacpp"', "'llamacpp'"),
        ('default_agent = "plann"', "default_agent.*'plan'"),
        ('disabled_tools = ["re:("]', "disabled_tools.*regular expression"),
        ('theme = "x"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_value_stops_the_run_with_one_line(machine, text, words):
    with pytest.raises(VibeError, match=words) as raised:
        machine.load(text)
    assert raised.value.name == "config_error"
    assert raised.value.message.startswith(str(machine.home / "config.toml")) and "\n" not in raised.value.message


def test_mistral_vibes_hosted_keys_and_old_names_pass_in_silence(machine):
    loaded = machine.load("""
        active_model = "devstral-2"
        default_agent = "default"
        auto_compact_threshold = -1
        enable_telemetry = true
        vibe_code_enabled = true
        bypass_tool_permissions = false
        disabled_tools = ["search_replace"]
        experiments.enable = false
        connectors = [{ name = "c" }]
        tools.read.max_read_bytes = 5
        tools.bash.allowlist = ["npm test *"]
        tools.weather.unit = "C"
        mcp_servers = [{ name = "s", transport = "http", url = "http://127.0.0.1:9", api_key_env = "K" }]
    """)
    assert loaded.warnings == []
    assert (loaded.model.alias, loaded.profile.name, loaded.offers("edit")) == ("mistral-medium-3.5", "ask", False)
    assert (loaded.tool("read_file").max_read_bytes, loaded.tool("bash").allowlist) == (5, ["npm test"])
    assert loaded.tool("weather").extra == {"unit": "C"}
    assert loaded.config.mcp_servers["s"].auth.api_key_env == "K"


def test_a_bom_and_crlf_change_nothing(machine):
    machine.user_file(".env", "\ufeffOFFICE_KEY=abc\r\n\r\n")
    loaded = machine.load("\ufeff" + OWN_MODEL.replace("\n", "\r\n"))
    assert (loaded.model.alias, loaded.api_key(loaded.provider), loaded.warnings) == ("coder", "abc", [])


def test_tool_flags_bind_a_profile_too(machine):
    machine.user_file("agents/wide.toml", 'enabled_tools = ["*"]')
    loaded = machine.load(agent="wide", enabled_tools=["RE*", "re:gr.p", "re:(bash|edit)"], disabled_tools=["edit"])
    offered = [name for name in ("read_file", "grep", "bash", "edit", "todo") if loaded.offers(name)]
    assert offered == ["read_file", "grep", "bash"]


def test_the_model_flag_takes_an_alias_or_any_name_of_the_active_provider(machine):
    assert machine.load(model="Local").provider.name == "llamacpp"
    other = machine.load(OWN_MODEL, model="another")
    assert (other.model.name, other.provider.name) == ("another", "office")
    with pytest.raises(VibeError, match="allowed_models"):
        machine.load('allowed_models = ["devstral*"]', model="another")


def test_a_base_url_takes_every_request_and_no_other_providers_key(machine):
    env = {"MISTRAL_API_KEY": "mistral-key", "OFFICE_KEY": "office-key"}
    helper = '[compaction_model]\nname = "small"\nprovider = "mistral"'
    loaded = machine.load(OWN_MODEL + helper, env=env, base_url="http://127.0.0.1:11/v1/")
    assert (loaded.model.name, loaded.provider.api_base) == ("", "http://127.0.0.1:11/v1")
    assert (loaded.api_key(loaded.provider), loaded.config.compaction_model) == (None, None)
    assert [loaded.provider_of(model) for model in loaded.config.models.values()] == [loaded.provider]

    keyed = machine.load(env=env | {"VIBE_API_KEY": "own"}, base_url="http://127.0.0.1:11/v1")
    known = machine.load(env=env, base_url="http://127.0.0.1:9/v1")
    assert (keyed.api_key(keyed.provider), known.api_key(known.provider)) == ("own", "office-key")


def test_a_key_comes_from_the_environment_then_the_env_file_then_the_keyring(machine, vault):
    def key(**env):
        loaded = machine.load(env=env)
        return loaded.api_key(loaded.provider)

    machine.project_file(".env", "MISTRAL_API_KEY=project")
    with pytest.raises(VibeError, match=r"vibe --setup.*MISTRAL_API_KEY") as raised:
        key()
    assert raised.value.name == "unauthorized"
    vault["vibe", "MISTRAL_API_KEY"] = "keyring"
    assert key() == "keyring"
    machine.user_file(".env", "export MISTRAL_API_KEY='file'")
    assert (key(MISTRAL_API_KEY=""), key(MISTRAL_API_KEY="process\n")) == ("file", "process")


def test_an_env_file_that_is_a_pipe_is_read_once_and_only_when_needed(machine):
    os.mkfifo(pipe := machine.home / ".env")
    first, second = machine.load(), machine.load()
    threading.Thread(target=pipe.write_text, args=["MISTRAL_API_KEY=piped"], daemon=True).start()
    assert first.api_key(first.provider) == second.api_key(second.provider) == "piped"


def test_the_public_form_hides_headers_variables_and_passwords(machine):
    loaded = machine.load("""
        [[providers]]
        name = "env"
        api_base = "http://me:hunter1@127.0.0.1:9/v1?key=hunter4"
        extra_headers = { x-key = "hunter2" }
        [[mcp_servers]]
        name = "s"
        transport = "stdio"
        command = "server"
        env = { TOKEN = "hunter3" }
    """)
    public = loaded.public()
    assert "hunter" not in str(public)
    assert public["providers"][-1]["name"] == "env" and list(public["mcp_servers"][0]["env"]) == ["TOKEN"]


KEYS = st.sampled_from(sorted({key for table in schema.Table.__subclasses__() for key in table.__struct_fields__}))
SCALARS = st.booleans() | st.integers(-5, 10**12) | st.floats() | st.sampled_from(["", "ask", "mistral", "~", "re:["])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3))


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(schema.Config.__struct_fields__), VALUES, st.sampled_from(["user", "project"]))
def test_any_value_of_any_key_loads_or_is_refused_in_words(machine, key, value, layer):
    try:
        public = machine.load(**{"user": "", "project": "", layer: tomlkit.dumps({key: value})}).public()
    except VibeError as error:
        assert error.name == "config_error"
    else:
        assert key in public
