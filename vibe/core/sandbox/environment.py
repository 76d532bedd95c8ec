"""The variables that a process starts with: an allow-list, so that no credential is inherited."""

import os
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

_ALLOWED = frozenset(
    """
    PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ TMPDIR CI SOURCE_DATE_EPOCH
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT
    CARGO_HTTP_CAINFO NIX_SSL_CERT_FILE AWS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH UV_NATIVE_TLS DENO_CERT
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH MAKEFLAGS
    DEVELOPER_DIR SDKROOT HOMEBREW_PREFIX NIX_PATH LOCALE_ARCHIVE CUDA_HOME CUDA_VISIBLE_DEVICES
    VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT PYENV_VERSION PYTHONPATH PYTHONUNBUFFERED PYTHONUTF8
    PYTHONDONTWRITEBYTECODE PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST
    UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_PYTHON UV_PYTHON_INSTALL_DIR
    NODE_ENV NODE_PATH NVM_DIR VOLTA_HOME NPM_CONFIG_REGISTRY npm_config_registry
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE GOROOT GOPATH GOFLAGS GOPROXY GOPRIVATE
    JAVA_HOME ANDROID_HOME DOTNET_ROOT RBENV_ROOT RBENV_VERSION GEM_HOME GEM_PATH ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
    """.split()  # noqa: SIM905
)
# What the user lets out of the sandbox (a push over SSH, gh, docker) must find their agents, settings and proxy.
_ALLOWED_OUTSIDE = frozenset(
    """
    SSH_AUTH_SOCK GNUPGHOME DOCKER_HOST DOCKER_CONTEXT KUBECONFIG DISPLAY WAYLAND_DISPLAY DBUS_SESSION_BUS_ADDRESS
    XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_STATE_HOME XDG_RUNTIME_DIR
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    """.split()  # noqa: SIM905
)
_NOBODY_TYPES = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
}
# Checks for updates and telemetry would each raise a question about a host that the work does not need.
_NO_CALLING_HOME = {
    "npm_config_update_notifier": "false",
    **dict.fromkeys(("NO_UPDATE_NOTIFIER", "PIP_DISABLE_PIP_VERSION_CHECK", "CHECKPOINT_DISABLE"), "1"),
    **dict.fromkeys(("DO_NOT_TRACK", "NEXT_TELEMETRY_DISABLED", "DOTNET_CLI_TELEMETRY_OPTOUT"), "1"),
    "DENO_NO_UPDATE_CHECK": "1",
}
_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "PUB_CACHE": "pub",
}


def inherited(environ: Mapping[str, str], roots: Iterable[Path], *, confined: bool) -> dict[str, str]:
    allowed = _ALLOWED if confined else _ALLOWED | _ALLOWED_OUTSIDE
    variables = {
        name: value
        for name, value in environ.items()
        if (name in allowed or name.startswith("LC_")) and not _holds_password(value)
    }
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    # The agent's own environment is not the project's, unless it is installed into the project.
    own = os.path.realpath(sys.prefix)
    if sys.prefix != sys.base_prefix and not any(Path(own).is_relative_to(root) for root in roots):
        folders = [folder for folder in folders if os.path.realpath(folder) != f"{own}/bin"]
        if os.path.realpath(variables.get("VIRTUAL_ENV", "/")) == own:
            del variables["VIRTUAL_ENV"]
    return {**variables, "PATH": os.pathsep.join(folders) or os.defpath, **_NOBODY_TYPES}


def granted(environ: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    return {
        name: value
        for pattern in patterns
        for name, value in environ.items()
        if fnmatchcase(name, pattern) and name.isidentifier()
    }


def cache_variables(cache: Path) -> dict[str, str]:
    # A cache and the workspace are separate mounts, so uv could only warn that it cannot link.
    return {name: f"{cache}/{folder}" for name, folder in _CACHES.items()} | {"UV_LINK_MODE": "copy"}


def proxy_variables(port: int) -> dict[str, str]:
    url, direct = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1,0.0.0.0"
    lower = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    return {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        "NODE_USE_ENV_PROXY": "1",
        **_NO_CALLING_HOME,
    }


def _holds_password(value: str) -> bool:
    return any("@" in rest.partition("/")[0] for rest in value.split("://")[1:])
