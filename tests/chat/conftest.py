import io
from pathlib import Path

import pytest
from PIL import Image

from radeonchat.base import folders
from radeonchat.documents import picture_reading
from radeonchat.inference import ModelRef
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


@pytest.fixture
def choose_model(app):
    """Selects another model, as the window does."""

    def choose(name="Other", **fields):
        app.runtime.selected_model = ModelRef(Path(f"/models/{name}.gguf"), name, **fields)
        app.session.model_changed()

    return choose


@pytest.fixture
def attach_picture():
    def attach(app, colour="red"):
        Image.new("RGB", (32, 24), colour).save(file := io.BytesIO(), "PNG")
        reading = picture_reading(file.getvalue(), f"{colour}.png")
        app.session.attach(app.session.chat, reading.attachments[0], reading.images)
        return reading.images[0]

    return attach
