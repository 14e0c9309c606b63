"""Real coding agents finish a task through the API, on a dense and on a hybrid model.

Each runs with the settings that the API page offers, an empty home, a clean environment and a made-up key, in
namespaces of its own whose only network is loopback. Linux only; it needs npm, unshare and ip.
"""

import sys

from toolbox import PACKAGING, ROOT, run

from checks.agents.installing import installed
from checks.agents.models import SHAPES, model

_ISOLATED = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")


def _check(program: str) -> None:
    for kind in SHAPES:
        session = (sys.executable, "-m", "checks.agents.session", installed(program), model(kind))
        run(*_ISOLATED, *session, env={"PYTHONPATH": f"{PACKAGING}:{ROOT}"})


def claude_code() -> None:
    _check("claude")


def codex() -> None:
    _check("codex")


def opencode() -> None:
    _check("opencode")


def aider() -> None:
    _check("aider")


STEPS = (claude_code, codex, opencode, aider)
