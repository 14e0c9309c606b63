import pytest

from tests.support.grammars import Vocabulary, write_vocabulary


@pytest.fixture(scope="session")
def vocabulary(tmp_path_factory):
    return Vocabulary(write_vocabulary(tmp_path_factory.mktemp("vocabulary") / "markers.gguf"))
