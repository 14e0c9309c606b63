"""The project installed by pip outside the checkout. PIP_FIND_LINKS can offer a ready llama-cpp-python."""

import os
import shutil
import subprocess
import sys

from toolbox import CACHE, ROOT, emptied, run

from checks import using
from checks.features import use_every_feature
from tests.support import downloads

WORK = CACHE / "check-pip"


def install_and_ask(requirement: object) -> None:
    folder = emptied(WORK / "user")
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--quiet", "--no-compile", requirement, cwd=folder)
    settings = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    settings |= {"RADEONCHAT_HOME": str(folder / "home")}
    program, model = folder / "venv/bin/radeonchat", folder / using.MODEL_NAME
    model.parent.mkdir()
    shutil.copy(downloads.smol_model(), model)
    app = using.App([program], folder, folder / "home/data", folder / "home/config", env=settings)
    use_every_feature(app)
    with using.desktop(), using.leaving_nothing_running():
        subprocess.Popen([program, model], env=settings | {"DISPLAY": os.environ["DISPLAY"]}, cwd=folder)
        using.chat_in_window(app.data, "pip")
        using.kill_app()


def from_a_wheel() -> None:
    folder = emptied(WORK / "wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    install_and_ask(next(folder.glob("*.whl")))


def from_git() -> None:
    """What is committed."""
    install_and_ask(f"git+{ROOT.as_uri()}")


STEPS = (from_a_wheel, from_git)
