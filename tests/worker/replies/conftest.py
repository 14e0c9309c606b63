import pytest

from tests.support.grammars import Words, write_vocabulary


@pytest.fixture(scope="session")
def vocabulary(tmp_path_factory):
    return Words(write_vocabulary(tmp_path_factory.mktemp("vocabulary") / "markers.gguf"))
