"""`vsum run` puts this folder first on PYTHONPATH, so every Python under it starts here."""

import os
import sys

__import__("_vsum_startup")

# The sitecustomize that this one hides runs next. If there is none, Python ignores the error.
sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120 (pathlib is slow to import)
del sys.modules["sitecustomize"]
__import__("sitecustomize")
