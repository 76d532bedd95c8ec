import sys

if not sys.flags.safe_path:
    # That is the working folder, where the model could plant a module that we import later.
    del sys.path[0]

from vibe.main import main

main()
