"""Deleting a message, forks, folders, titles, and the options of a chat and of a model."""

import pytest

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Draft, Options, recommended
from radeonchat.inference import ReasoningControls, Sampling
from tests.support.running import running


def names(app):
    return [chat.name for chat in app.history.chats]


def test_a_deleted_message_is_gone_from_the_file_and_those_after_it_stay(app, start, database):
    app.turn("One", "zqxjkv")
    app.send("Two")
    app.job.start(dropped=(0, 1))
    app.answer("B")
    app.session.delete_message(app.session.messages[1].id)
    assert app.runtime.forgotten == (app.session.chat.id,)
    app = start()
    assert [(message.text, message.left_prompt) for message in app.session.messages] == [
        ("One", True),
        ("Two", False),
        ("B", False),
    ]
    assert not any(letters in database.read_bytes() for letters in (b"zqx", b"jkv"))


def test_deleting_one_of_two_replies_shows_the_other(app):
    app.turn("One", "A")
    app.session.regenerate(app.session.messages[1].id)
    app.answer("B")
    app.session.delete_message(app.session.messages[1].id)
    assert app.texts == ["One", "A"] and app.session.messages[1].branches == 1


def test_a_fork_has_the_branch_so_far_and_a_duplicate_has_every_branch(app, start):
    app.turn("One", "A")
    app.session.regenerate(app.session.messages[1].id)
    app.answer("A2")
    app.turn("Two", "B")
    original = app.session.chat.id
    app.session.fork(app.session.messages[1].id)
    app.turn("Else", "C")
    app.session.duplicate(original)
    app.session.delete(original)
    app = start()
    assert app.texts == ["One", "A2", "Two", "B"] and app.session.messages[1].branches == 2
    app.open("One (fork)")
    assert app.texts == ["One", "A2", "Else", "C"] and app.session.messages[1].branches == 1


def test_folders_are_kept_renamed_and_dissolved(app, start):
    for title, folder in (("One", " Work\n"), ("Two", "Work"), ("Three", "ärger")):
        app.session.new_chat()
        app.turn(title, "A")
        app.history.move(app.session.chat.id, folder)
    app.history.rename_folder("Work", "Job")
    app = start()
    assert app.history.folders == ["ärger", "Job"]
    app.history.rename_folder("Job", "")
    assert app.history.folders == ["ärger"] and len(app.history.chats) == 3


@pytest.mark.parametrize(
    ("answer", "title"),
    [
        ('{"title": "**Ferry times.**"}', "Ferry times"),
        ('{"title": "..."}', "When?"),
        ('{"title": "Fer', "When?"),
    ],
)
def test_the_model_names_a_new_chat_once(app, answer, title):
    app.turn("When?", "At six.")
    [naming] = app.runtime.title_jobs
    naming.write(answer)
    naming.finish()
    app.settle()
    app.turn("Where?", "North.")
    assert names(app) == [title] and len(app.runtime.title_jobs) == 1 and naming.request.cache_key == ""


def test_naming_gives_way_to_the_users_message_and_to_the_users_title(app):
    app.turn("When?", "At six.")
    app.turn("Where?", "North.")
    first, second = app.runtime.title_jobs
    app.history.rename(app.session.chat.id, "Mine")
    second.write('{"title": "Theirs"}')
    second.finish()
    app.settle()
    assert first.job.cancelling.is_set() and names(app) == ["Mine"]


def test_naming_can_be_turned_off(app):
    app.settings.update(model_titles=False)
    app.turn("When?", "At six.")
    assert not app.runtime.title_jobs


@pytest.mark.parametrize("family", ["llama", "nextn"])
def test_naming_leaves_the_chats_prompt_cache_in_a_model_with_one_slot(start, tiny, family):
    with running(tiny(family), settings := SettingsStore(), slots=1, context=2048) as runtime:
        app = start(runtime, settings)
        app.session.set_options(Options(temperature=0, max_tokens=4))
        app.send("Tell me about the ferry. " * 20)
        app.wait_until(lambda: app.session._shown.naming.provisional is None)
        app.session.set_draft(Draft("And then?"))
        app.session.send()
        runner = app.session._shown.runner
        app.wait_until(lambda: not app.session.busy)
        assert runner.replies[0].cached_tokens >= 0.8 * app.session.messages[1].prompt_tokens
        app.close()


def test_every_option_reaches_the_request(app, choose_model):
    choose_model(sampling=Sampling(temperature=0.6, top_k=20), reasoning=ReasoningControls(True, False, True))
    assert recommended(app.session.model) == {"temperature": 0.6, "top_k": 20}
    penalties = {"presence_penalty": 1.5, "frequency_penalty": -1}
    app.session.set_options(
        Options(top_k=0, seed=0, stop=("END", ""), json_schema='{"type": "array"}', **penalties)
    )
    app.send("Hi")
    request = app.job.request
    assert request.sampling == Sampling(0.6, 0, seed=0, **penalties) and request.model.name == "Other"
    assert (request.stop, request.json_schema) == (("END",), {"type": "array"})
    assert (request.thinking, request.reasoning_effort) == (None, "medium")


def test_a_bad_schema_is_named_and_the_message_stays_in_the_composer(app):
    app.session.set_options(Options(json_schema="{type: array}"))
    app.send("Hi")
    assert (app.causes, app.texts, app.session.chat.draft.text) == (["invalid_request"], [], "Hi")


def test_options_that_are_tied_to_a_model_start_its_chats(app, start, choose_model):
    app.session.set_options(pirate := Options("Arr.", temperature=1.3))
    app.session.tie_to_model()
    choose_model()
    assert app.session.chat.options == Options()
    app.session.set_options(own := Options("My own."))
    choose_model("tiny")
    assert app.session.chat.options == own
    app = start()
    assert app.session.chat.options == app.session.model_options == pirate
    app.session.untie_from_model()
    assert start().session.chat.options == Options()
