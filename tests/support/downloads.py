"""Large things that the tests need, kept outside the checkout and shared between runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

from radeonchat.base.program import ENGINE_VERSION

CACHE = Path(os.environ.get("RADEONCHAT_BUILD_CACHE") or platformdirs.user_cache_path("radeonchat-build"))
SMOL_REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smol_model():
    home = CACHE / "smol"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if found := sorted(home.rglob("*.gguf")):
            return found[0]
        pulled = subprocess.run(
            [sys.executable, "-m", "radeonchat", "pull", SMOL_REPO, "--json"],
            env=os.environ | {"RADEONCHAT_HOME": str(home)},
            capture_output=True,
            text=True,
        )
        assert pulled.returncode == 0, pulled.stderr
        return Path(json.loads(pulled.stdout)["path"])


def built(name):
    folder = CACHE / ENGINE_VERSION / name
    if not folder.is_dir():
        reason = f"no {name} in {CACHE}: `python packaging/build_engine.py --for-tests` makes it"
        if os.environ.get("CI") and sys.platform == "linux":
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


def engine_source():
    return built("source") / "vendor" / "llama.cpp"
