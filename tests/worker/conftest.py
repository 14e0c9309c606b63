import pytest


@pytest.fixture(scope="session")
def source_of(engine_source):
    return lambda name: (engine_source / "models" / "templates" / f"{name}.jinja").read_text("utf-8")
