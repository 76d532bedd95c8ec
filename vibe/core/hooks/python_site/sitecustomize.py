"""Read by any Python that a hook starts, of whatever version, so it imports nothing of this package.

`python -c` and `python -` look for modules in the working folder first. There the model could leave a json.py, and so
switch off every gate that is written that way. PYTHONSAFEPATH would also keep a script from finding its own modules.
"""

import os
import sys


class _WorkingFolderRemover:
    """Python adds that folder only after this file has run, so it is removed at the next import."""

    waiting = True

    def find_spec(self, *_: object) -> None:
        if self.waiting and "" in sys.path and sys.argv[0] in ("-c", "-", ""):
            sys.path.remove("")
            self.waiting = False


# The installation's own file of this name still runs.
sys.path.remove(os.path.dirname(__file__))
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this
sys.meta_path.insert(0, _WorkingFolderRemover())
