from contextlib import closing

import pytest

from tests.support.api import Api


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
