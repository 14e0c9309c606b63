"""Which model answers, what is listed, and whether it is well."""

import shutil
from contextlib import closing

import openai
import pytest

from radeonchat.base import folders
from radeonchat.base.load_options import LoadOptions
from tests.support.api import Api, ScriptedRuntime


@pytest.fixture
def add_to_library(tiny):
    def add(name, family="gemma3"):
        path = folders.models_dir() / f"{name}.gguf"
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(tiny(family), path)

    return add


@pytest.fixture
def fresh(tiny):
    with closing(Api(runtime=ScriptedRuntime)) as api:
        yield api.select(tiny())


def test_a_model_added_a_moment_ago_is_not_passed_off(fresh, add_to_library, monkeypatch):
    monkeypatch.setattr(
        "radeonchat.server.models.library._QUICK_SECONDS", 1000
    )  # however busy this computer is
    assert fresh.chat("Hi", model="gpt-4o").model == "llama"
    add_to_library("deep/inside/other")
    for name in ("other", "Other:latest"):
        with pytest.raises(openai.NotFoundError, match="not the model in use"):
            fresh.chat("Hi", model=name)
    assert [model.id for model in fresh.client.models.list()] == ["llama"]


def test_with_switching_a_request_is_fixed_to_the_model_that_it_names(fresh, add_to_library, tiny):
    other = add_to_library("other")
    fresh.settings.update(switch_models=True)
    assert [model.id for model in fresh.client.models.list()] == ["llama", "other"]
    assert [model.model for model in fresh.ollama.list().models] == ["llama", "other"]
    assert (fresh.chat("Hi", model="other.gguf").model, fresh.runtime.request.model.path) == ("other", other)
    for name in ("gpt-4o", str(tiny("gemma3"))):  # a path is never opened
        assert (fresh.chat("Hi", model=name).model, fresh.runtime.request.model.path) == ("llama", tiny())
        assert "llama answers" in fresh.latest.notes[0]


def test_a_model_whose_chosen_draft_is_gone_is_still_on_offer(fresh, add_to_library, tmp_path):
    wishes = {str(add_to_library("other")): LoadOptions(draft=str(tmp_path / "gone.gguf"))}
    fresh.settings.update(switch_models=True, model_wishes=wishes)
    assert [model.id for model in fresh.client.models.list()] == ["llama", "other"]
    assert fresh.chat("Hi", model="other").model == "other"


def test_switching_loads_the_other_model_and_the_first_still_answers(empty_api, add_to_library, tiny):
    add_to_library("other")
    api = empty_api.load(tiny())
    first = api.chat("Hi").choices[0].message.content
    api.settings.update(switch_models=True)
    assert api.chat("Hi", model="other").choices[0].message.content != first
    assert "other" in [model.model for model in api.ollama.ps().models]
    assert api.chat("Hi").choices[0].message.content == first


def test_health_follows_the_file(empty_api, add_to_library):
    path = add_to_library("cut", "llama")
    assert empty_api.select(path).http.get("/health").json()["status"] == "unloaded"
    assert empty_api.load(path).http.get("/health").json()["status"] == "ok"
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)
    answer = empty_api.http.get("/health")
    assert (answer.status_code, answer.json()["status"]) == (503, "error")
    assert answer.json()["findings"][-1]["cause"] == "corrupt_model"
