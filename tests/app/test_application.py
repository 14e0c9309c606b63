import queue
import subprocess
import sys
from contextlib import closing

from radeonchat.app import App
from tests.support.running import WAIT


def test_making_the_app_loads_neither_the_runtime_nor_the_server():
    script = "import sys; from radeonchat.app import App; App().close(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert {"radeonchat.runtime", "radeonchat.server", "PySide6"}.isdisjoint(modules.split())


def test_the_last_model_comes_back_unloaded_and_an_unknown_name_is_reported(tiny):
    with closing(App()) as app:
        settled = queue.SimpleQueue()
        app.models.on_settled = settled.put
        app.settings.update(last_model=str(tiny()))
        app.models.start("")
        assert settled.get(timeout=WAIT) is None
        assert (app.runtime.state.selected, app.runtime.state.phase) == (tiny(), "idle")
        app.models.open_named("no such model")
        assert "no such model" in settled.get(timeout=WAIT).title
        assert app.runtime.state.selected == tiny()
