from contextlib import closing

import pytest

from tests.support.api import Api, ScriptedRuntime


@pytest.fixture(scope="module")
def api(smol_model, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADEONCHAT_HOME", str(tmp_path_factory.mktemp("api")))
        with closing(Api()) as served:
            yield served.load(smol_model)


@pytest.fixture
def empty_api():
    with closing(Api()) as served:
        yield served


@pytest.fixture(scope="module")
def _scripted(tiny, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADEONCHAT_HOME", str(tmp_path_factory.mktemp("scripted")))
        with closing(Api(runtime=ScriptedRuntime)) as served:
            yield served


@pytest.fixture
def scripted(_scripted, tiny):
    """For what no small model does at will. Its `runtime.request` is what the model would have been given."""
    _scripted.runtime.script, _scripted.runtime.request = ScriptedRuntime.script, None
    return _scripted.select(tiny())
