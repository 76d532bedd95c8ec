import pytest

from tests.acp.editor import Editor, validate


@pytest.fixture
def launch(vibe):
    """Starts `vibe-acp` away from the project's folder. All that it sends is validated at the end."""
    editors = []

    def start(*arguments):
        editors.append(Editor(vibe.start(*arguments, program="vibe-acp", cwd="/")))
        return editors[-1]

    yield start
    for editor in editors:
        validate(editor.seen, editor.asked)


@pytest.fixture
def editor(launch, work):
    """`editor("--agent", "ask", fs={...})` has a new session open, with these flags and capabilities."""

    def start(*arguments, **capabilities):
        one = launch(*arguments)
        one.greet(**capabilities)
        one.open(work)
        return one

    return start
