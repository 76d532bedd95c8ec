import pytest

from vibe.protocol.methods.runtime import READ_RUNTIME


@pytest.fixture
async def confined(session):
    """For promises that only a working sandbox can keep."""
    if (await (await session()).call(READ_RUNTIME)).runtime.sandbox == "none":
        pytest.skip("no sandbox works here")
