"""The production settings, with a temporary data directory for this test run."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(
        (
            "DATABASE_",
            "REDIS_URL",
            "OPENAI_",
            "ONNIE_MODEL",
            "ONNIE_SECRET_KEY",
            "ONNIE_S3",
            "ONNIE_SEARCH",
            "ONNIE_EMBED",
            "ONNIE_IMAGE",
        )
    ):
        del os.environ[name]
if bench_directory := os.environ.pop("ONNIE_BENCH_DATA_DIR", ""):  # See tests/bench/site.py.
    os.environ["ONNIE_DATA_DIR"] = bench_directory
else:
    os.environ["ONNIE_DATA_DIR"] = tempfile.mkdtemp(prefix="onnie-tests-")
    atexit.register(shutil.rmtree, os.environ["ONNIE_DATA_DIR"])

from onnie.settings import *  # noqa: E402, F403
