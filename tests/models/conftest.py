import pytest

from radeonchat.models.stores import locations
from tests.support.hub import hub  # noqa: F401


@pytest.fixture(autouse=True)
def system_root(tmp_path_factory, monkeypatch):
    """Hides the models of programs that are installed on this computer."""
    root = tmp_path_factory.mktemp("root")
    monkeypatch.setattr(locations, "SYSTEM_ROOT", root)
    for name in ("APPDATA", "LOCALAPPDATA", "LMSTUDIO_HOME", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return root
