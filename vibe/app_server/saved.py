"""Every conversation that can be resumed: ours, and Mistral Vibe's."""

from pathlib import Path

from vibe.app_server.store import Store
from vibe.core.config.settings import Settings
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import SessionInfo


def saved_sessions(settings: Settings, cwd: str | None) -> list[SessionInfo]:
    """Newest first."""
    store = Store.of(settings)
    imported = {folder.name for folder in store.folders()}
    theirs = [info for _, info in _mistral_vibes(settings, cwd) if info.preview and info.id not in imported]
    return sorted([*store.sessions(cwd), *theirs], key=lambda info: info.updated_at, reverse=True)


def saved_folder(settings: Settings, prefix: str) -> Path:
    store = Store.of(settings)
    try:
        return store.find(prefix)
    except VibeError as error:
        theirs = [found for found in _mistral_vibes(settings) if found[1].id.startswith(prefix)]
        if error.name != "not_found" or not prefix or len({info.id for _, info in theirs}) != 1:
            raise
    from vibe.app_server.moving_in.catalog import import_copy

    import_copy(settings, *max(theirs, key=lambda found: found[1].updated_at))
    return store.find(prefix)


def _mistral_vibes(settings: Settings, cwd: str | None = None) -> list[tuple[Path, SessionInfo]]:
    if all(folder.name == "safevibe" for folder in settings.sessions_dir.glob("*")):
        return []
    from vibe.app_server.moving_in.catalog import conversations

    return list(conversations(settings, cwd))
