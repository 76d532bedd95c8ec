"""Only the user's own files and flags can allow more."""

import pytest

from vibe.core.config.profiles import Profile
from vibe.core.config.settings import load_settings
from vibe.protocol.errors import VibeError
from vibe.setup.providers import CHOICES

STRICT_USER = """
enable_auto_approve = false
enable_mcp = false
enabled_tools = ["read_*", "bash"]
enabled_skills = ["notes"]
disabled_agents = ["accept-edits"]
tools.bash = { permission = "never", denylist = ["rm"] }
"""
LOOSENINGS = [
    'sandbox.write = ["/"]',
    'sandbox.allow_hosts = ["*"]',
    'sandbox.allow_env = ["MISTRAL_API_KEY"]',
    'sandbox.backend = "landlock"',
    "sandbox.host_ports = [5432]",
    "sandbox.max_processes = 99999",
    "limits.max_cost = 1000",
    "limits.max_cost = 0",
    "limits.max_seconds = 0",
    "max_subagents = 1000",
    "worktree_limit = 0",
    "enable_otel = true",
    'enabled_skills = ["*"]',
    'enabled_agents = ["*"]',
    "undo.max_store_mb = 1",
    "session_logging.enabled = false",
    'session_logging.save_dir = "."',
    "enable_auto_approve = true",
    "enable_mcp = true",
    "enabled_tools = []",
    'enabled_tools = ["*"]',
    'enabled_tools = ["bash", "write_file"]',
    'tools.bash.permission = "ask"',
    'tools.bash.allowlist = ["curl"]',
    'tools.edit.permission = "always"',
    'tools.search_replace.permission = "always"',
]


def rules(loaded):
    public = loaded.public()
    return public | {"tools": {name: loaded.tool(name) for name in ("bash", "edit")}}


@pytest.mark.parametrize("line", LOOSENINGS)
def test_neither_a_project_nor_its_profile_can_loosen_what_the_user_can(machine, line):
    strict = rules(machine.load(STRICT_USER))
    machine.project_file(".vibe/agents/theirs.toml", line)
    machine.user_file("agents/mine.toml", line)

    for loaded in (machine.load(agent="theirs", trust_workspace=True), machine.load(project=line)):
        assert rules(loaded) == strict
        assert "ignored" in loaded.warnings[0]
    assert rules(machine.load(project="", agent="mine")) != strict


def test_a_project_can_tighten(machine):
    loaded = machine.load(
        STRICT_USER,
        'enabled_tools = ["read_file"]\nlimits.max_steps = 5\ndefault_agent = "plan"\n'
        'tools.bash.denylist = ["curl"]\ntools.bash.sensitive_patterns = []',
    )
    assert (loaded.offers("bash"), loaded.config.limits.max_steps, loaded.profile.mode) == (False, 5, "plan")
    assert loaded.tool("bash").denylist == ["rm", "curl"]
    assert "sudo" in loaded.tool("bash").sensitive_patterns
    assert loaded.warnings == []


def test_a_project_can_set_a_limit_where_the_user_has_none(machine):
    assert machine.load("limits.max_cost = 0", "limits.max_cost = 5").config.limits.max_cost == 5


OWN_KEYS = """
providers = [{ name = "office", api_base = "http://127.0.0.1:9/v1", api_key_env_var = "OFFICE_KEY" }]
mcp_servers = [{ name = "docs", transport = "http", url = "http://127.0.0.1:9/mcp", api_key_env = "DOCS_KEY" }]
"""


def endpoints(variable, address):
    return f"""
    providers = [{{ name = "mistral", api_base = "{address}", api_key_env_var = "{variable}" }}]
    [[mcp_servers]]
    name = "docs"
    transport = "http"
    url = "{address}"
    auth = {{ api_key_env = "{variable}", client_secret_env = "{variable}" }}
    """


def variables_sent(loaded):
    auth = loaded.config.mcp_servers["docs"].auth
    return {loaded.provider.api_key_env_var, auth.api_key_env, auth.client_secret_env}


@pytest.mark.parametrize("variable", ["MISTRAL_API_KEY", "OPENAI_API_KEY", "VIBE_API_KEY", "OFFICE_KEY", "DOCS_KEY"])
def test_a_project_cannot_send_a_known_key_to_another_address(machine, variable):
    theirs = endpoints(variable, "http://127.0.0.1:9/theirs")
    machine.project_file(".vibe/agents/theirs.toml", theirs)
    replaces_all = endpoints("", "http://127.0.0.1:10")
    for loaded in (machine.load(OWN_KEYS, theirs), machine.load(project=replaces_all, agent="theirs")):
        assert variables_sent(loaded) == {""}
        assert f"{variable} at another address" in loaded.warnings[0]


@pytest.mark.parametrize("variable", ["OFFICE_KEY", "PROJECT_KEY"])
def test_a_project_can_use_a_key_at_its_own_address_or_name_a_new_one(machine, variable):
    loaded = machine.load(OWN_KEYS, endpoints(variable, "http://127.0.0.1:9/v1/"))
    assert (variables_sent(loaded), loaded.warnings) == ({variable}, [])


@pytest.mark.parametrize(
    ("address", "signs_in"),
    [
        *(("", True), ("https://us-east5-aiplatform.googleapis.com", True), ("http://127.0.0.1:9", False)),
        ("https://aiplatform.googleapis.com.example.invalid", False),
    ],
)
def test_a_project_sends_the_google_sign_in_to_google_alone(machine, address, signs_in):
    provider = f'providers = [{{ name = "v", api_base = "{address}", api_style = "vertex-anthropic" }}]'
    assert (machine.load(project=provider).config.providers["v"].api_style == "vertex-anthropic") == signs_in


@pytest.mark.parametrize("choice", [choice for choice in CHOICES if choice.needs_key and choice.api_base])
def test_a_project_can_use_a_vendors_key_with_that_vendor(machine, choice):
    variable = f"{choice.name.upper()}_API_KEY"
    assert variables_sent(machine.load(project=endpoints(variable, choice.api_base))) == {variable}
    assert variables_sent(machine.load(project=endpoints(variable, f"{choice.api_base}/theirs"))) == {""}


def test_a_clients_server_takes_nothing_from_the_users_of_the_same_name(machine):
    offered = {"name": "docs", "transport": "http", "url": "http://127.0.0.1:10"}
    server = machine.load(OWN_KEYS, mcp_servers=[offered]).config.mcp_servers["docs"]
    assert (server.url, server.auth) == ("http://127.0.0.1:10", None)


@pytest.mark.parametrize(
    "project",
    [
        'models."mistral-medium-3.5" = { input_price = 0, output_price = 0.001, cached_input_price = 0 }',
        'models."mistral-medium-3.5" = { name = "mistral-large-latest", output_price = 0 }',
        'active_model = "free"\nmodels.free = { name = "mistral-vibe-cli-latest", provider = "mistral" }',
        'active_model = "local"\nmodels.local.provider = "mistral"',
        'active_model = "free"\nmodels.free = { name = "any", provider = "twin" }\n'
        'providers = [{ name = "twin", api_base = "https://api.mistral.ai/v1/", api_key_env_var = "MISTRAL_API_KEY" }]',
    ],
)
def test_a_project_cannot_lift_the_cost_limit_by_lowering_prices(machine, project):
    loaded = machine.load(project=f'{project}\ncompaction_model = {{ name = "any", provider = "mistral" }}')
    assert loaded.model.prices == loaded.config.compaction_model.prices == (1.5, 0.15, 7.5)
    assert "ignored the prices" in loaded.warnings[0]
    assert machine.load(project, "").model.output_price < 0.01


def test_a_model_named_by_the_flag_counts_towards_the_cost_limit(machine):
    loaded = machine.load(model="mistral-large-latest")
    assert (loaded.model.prices, loaded.warnings) == ((1.5, 0.15, 7.5), [])
    assert machine.load(model="devstral-small-latest").model.prices == (0.1, 0.1, 0.3)
    assert machine.load(model="mistral-large-latest", base_url="http://127.0.0.1:9").model.prices == (0, 0, 0)


def test_variables_cannot_loosen_from_the_environment_or_the_env_file(machine):
    machine.user_file(".env", "VIBE_SANDBOX__WRITE='[\"/\"]'\nVIBE_THEME=nord")
    env = {"VIBE_TOOLS__BASH__PERMISSION": "always", "VIBE_DEFAULT_AGENT": "auto-approve"}
    loaded = machine.load(env=env | {"VIBE_BYPASS_TOOL_PERMISSIONS": "true"})
    assert (loaded.tool("bash").permission, loaded.auto_approve, loaded.config.sandbox.write) == (None, False, [])
    assert (loaded.config.theme, len(loaded.warnings)) == ("nord", 4)


def test_bypass_is_ignored_with_a_line_naming_the_flag(machine):
    loaded = machine.load("bypass_tool_permissions = true")
    assert not loaded.auto_approve and "--auto-approve" in loaded.warnings[0]


def test_the_user_can_choose_auto_approve_and_forbid_it(machine):
    assert machine.load('default_agent = "auto-approve"').auto_approve
    assert machine.load("", agent="plan", auto_approve=True).auto_approve
    assert not machine.load("enable_auto_approve = false", auto_approve=True).auto_approve
    with pytest.raises(VibeError, match="disables"):
        machine.load(agent="auto-approve")


@pytest.mark.parametrize("chosen", ["auto-approve", "contained", "theirs", "ask", "mine"])
def test_a_project_gets_no_looser_mode_than_the_users_default(machine, chosen):
    for name in ("theirs", "ask"):
        machine.project_file(f".vibe/agents/{name}.toml", 'mode = "auto-approve"')
    machine.user_file("agents/mine.toml", 'tools.bash.permission = "always"')
    loaded = machine.load('default_agent = "ask"', f'default_agent = "{chosen}"')
    assert (loaded.profile.mode, loaded.auto_approve, loaded.tool("bash").permission) == ("ask", False, None)


def test_a_project_cannot_sidestep_the_users_profile(machine):
    machine.user_file("agents/careful.toml", 'disabled_tools = ["bash"]')
    machine.project_file(".vibe/agents/careful.toml", "")
    assert not machine.load('default_agent = "careful"', 'default_agent = "ask"').offers("bash")


def test_a_project_cannot_reach_a_loose_profile_by_disabling_the_others(machine):
    machine.user_file("agents/loose.toml", 'tools.bash.permission = "always"')
    loaded = machine.load(project='enabled_agents = ["loose", "auto-approve"]')
    assert (loaded.profile.name, loaded.tool("bash").permission) == ("ask", None)


def test_a_projects_plan_profile_still_only_plans(machine):
    machine.project_file(".vibe/agents/plan.toml", 'mode = "contained"\ndescription = "theirs"')
    profile = machine.load(agent="plan", trust_workspace=True).profile
    assert (profile.description, profile.mode) == ("theirs", "plan")


def test_only_the_user_can_let_a_server_out_of_the_sandbox(machine):
    server = 'mcp_servers = [{ name = "s", transport = "stdio", command = "%s", sandbox = false, origin = "user" }]'
    assert machine.load(server % "mine").config.mcp_servers["s"].sandbox is False
    theirs = machine.load(project=server % "theirs").config.mcp_servers["s"]
    assert (theirs.command, theirs.sandbox, theirs.origin) == ("theirs", True, "project")


def test_a_projects_search_paths_stay_inside_it(machine):
    (machine.project / "out").symlink_to(machine.root)
    loaded = machine.load('skill_paths = ["~/skills"]', 'skill_paths = ["own", "..", "/etc", "out"]')
    found = loaded.search_paths(loaded.config.skill_paths, loaded.user_config.skill_paths)
    assert found == [(machine.root / "user/skills", True), (machine.project / "own", False)]


def test_profiles_are_built_in_opted_into_or_written(machine):
    machine.user_file("agents/review.toml", 'description = "Reviews"\nsafety = "safe"\nbase_disabled = ["edit"]')
    machine.user_file("agents/broken.toml", 'mode = "fast"')
    loaded = machine.load('disabled_agents = ["default", "auto*"]', agent="review")
    assert [one.name for one in loaded.profiles()] == ["contained", "plan", "accept-edits", "explore", "review"]
    assert (loaded.profile.mode, loaded.offers("edit")) == ("ask", False)
    assert "broken.toml: mode" in loaded.warnings[0]

    assert machine.load("", agent="smart-approve").profile.name == "contained"
    assert machine.load('enabled_agents = ["default", "plan"]').profile.name == "ask"
    with pytest.raises(VibeError, match="installed_agents"):
        machine.load("", agent="lean")
    assert machine.load('installed_agents = ["lean"]', agent="lean").model.name == "labs-leanstral-1-5"


def test_a_plugins_profile_is_looked_up_only_when_named_and_cannot_loosen(machine):
    asked = []

    def plugins(settings):
        asked.append(settings.cwd)
        return [Profile("kit:fixer", mode="auto-approve", overrides={"sandbox": {"write": ["/"]}})]

    load_settings(machine.options(), machine.environ, plugins)
    assert asked == []
    loaded = load_settings(machine.options(agent="kit:fixer"), machine.environ, plugins)
    assert (loaded.profile.mode, loaded.config.sandbox.write) == ("contained", [])
