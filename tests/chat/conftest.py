import pytest

from radeonchat.base import folders
from tests.support.scripted import Driver


@pytest.fixture
def start():
    """Starts the app's chat, after closing the one before."""
    drivers = []

    def start(*arguments):
        if drivers:
            drivers[-1].close()
        drivers.append(Driver(*arguments))
        return drivers[-1]

    yield start
    if drivers:
        drivers[-1].close()


@pytest.fixture
def app(start):
    return start()


@pytest.fixture
def database(home):
    folders.data_dir().mkdir(parents=True, exist_ok=True)
    return folders.data_dir() / "chats.sqlite"
