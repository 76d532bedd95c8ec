import pytest

from tests.support.model import call


class Toolbelt:
    """`await tools.edit(...)` has the model make that call, in a turn of its own, and gives the call's state."""

    def __init__(self, session, model):
        self._session, self._model, self.driver = session, model, None

    async def open(self, **options):
        self.driver = await self._session(**options)
        return self.driver

    def __getattr__(self, name):
        async def use(**arguments):
            driver = self.driver or await self.open(auto_approve=True)
            self._model.play(call(name, **arguments), "Done.")
            await driver.say()
            return driver.effects[-1].state

        return use


@pytest.fixture
def tools(session, model):
    return Toolbelt(session, model)
