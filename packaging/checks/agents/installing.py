"""Fetches the real agents from their makers' packages, into the cache outside the checkout."""

import sys
from pathlib import Path

from toolbox import CACHE, cached, run

FOLDER = CACHE / "agents"
NPM_PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "opencode": "opencode-ai@1.19.5",
}
AIDER = "aider-chat==0.86.2"


def installed(program: str) -> Path:
    if package := NPM_PACKAGES.get(program):
        options = ("--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error", package)
        folder = cached(FOLDER / program, package, lambda to: run("npm", "install", "--prefix", to, *options))
        return folder / "node_modules/.bin" / program
    return cached(FOLDER / program, AIDER, _install_aider) / "bin/aider"


def _install_aider(folder: Path) -> None:
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "--no-compile", AIDER)
