import pytest
from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job
from radeonchat.chat import Change, Draft, Options
from radeonchat.chat.records.chats import title_for
from radeonchat.documents import Attachment
from radeonchat.inference import ReasoningControls

TOO_LONG = Finding("prompt_too_long", "The message is 600 tokens, and the limit is 512.")
CRASH = Finding("engine_crashed", "The engine stopped.")


def sent(app):
    return [(message.role, message.text) for message in app.job.request.messages]


def test_a_reply_streams_and_is_recorded(app, start):
    app.send("Hello")
    app.job.start(backend="rocm")
    app.job.write(reasoning="A greeting.")
    app.job.write("Hi")
    app.settle()
    assert app.session.busy and app.session.messages[-1].streaming and app.texts == ["Hello", "Hi"]
    app.answer(" there")
    reply = start().session.messages[-1]
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("Hi there", "A greeting.", "stop")
    assert (reply.model, reply.backend, reply.tokens, reply.tokens_per_second) == ("Tiny", "rocm", 3, 31.0)


def test_many_tokens_make_one_update_for_a_window_that_is_behind(app):
    app.send("Count")
    app.job.start()
    app.settle()
    app.changes.clear()
    for number in range(500):
        app.job.write(f"{number} ")
    app.settle()
    assert app.changes == [Change.REPLY] and app.texts[-1].endswith("499 ")


def test_the_request_holds_the_system_prompt_the_path_and_the_attachments(app):
    app.runtime.selected_model = replace(app.runtime.selected_model, reasoning=ReasoningControls(True, True))
    app.session.set_options(Options("Be brief.", temperature=0.1, max_tokens=9, thinking=False))
    app.send("Sum up", Attachment("notes.txt", "The ferry leaves at six."))
    app.job.write("Six.", reasoning="Look at the notes.")
    app.answer("")
    app.send("Thanks")
    request = app.job.request
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "user"]
    assert "ferry leaves" in request.messages[1].text and request.messages[2].text == "Six."
    assert [message.pinned for message in request.messages] == [False, True, False, False]
    assert (request.sampling.temperature, request.max_tokens, request.thinking) == (0.1, 9, False)
    assert request.cache_key == app.session.chat.id


def test_edit_and_regenerate_make_branches_that_outlive_a_restart(app, start):
    app.turn("One", "A")
    app.turn("Two", "B")
    app.session.regenerate(app.session.messages[3].id)
    assert sent(app)[-1] == ("user", "Two")
    app.answer("B2")
    app.session.switch_branch(app.session.messages[3].id, -1)
    app.session.edit(app.session.messages[0].id, "Uno")
    assert sent(app) == [("user", "Uno")]
    app.answer("C")
    assert [(message.branch, message.branches) for message in app.session.messages] == [(1, 2), (0, 1)]
    app.session.switch_branch(app.session.messages[0].id, -1)
    assert app.texts == ["One", "A", "Two", "B"]
    app = start()
    assert app.texts == ["One", "A", "Two", "B"]
    app.session.switch_branch(app.session.messages[3].id, +1)
    assert app.texts[-1] == "B2"


def test_continue_resumes_a_stopped_reply_in_place(app):
    app.send("Story")
    app.job.write("Once upon")
    app.session.stop()
    app.settle()
    assert app.session.messages[-1].finish_reason == "cancelled"
    app.session.resume(app.session.messages[-1].id)
    assert app.job.request.continue_last and sent(app)[-1] == ("assistant", "Once upon")
    app.answer(" a time")
    assert app.texts == ["Story", "Once upon a time"] and app.session.messages[-1].branches == 1


@pytest.mark.parametrize("accepted", [False, True])
def test_stop_before_the_first_word_returns_the_question_and_leaves_nothing(app, start, accepted):
    app.send("A long paste")
    if accepted:
        app.job.start()
    app.session.stop()
    app.settle()
    app = start()
    assert (app.texts, app.session.chat.draft.text) == ([], "A long paste")
    app.send("Hi")
    assert sent(app) == [("user", "Hi")] and app.session.chat.title == "Hi"


def test_a_refused_question_joins_what_was_typed_meanwhile(app):
    app.turn("One", "A")
    app.send("Huge", notes := Attachment("a.txt", "text"))
    app.session.set_draft(Draft("Next"))
    app.job.refuse(TOO_LONG)
    app.wait_until(lambda: not app.session.busy)
    assert (app.texts, app.session.chat.draft) == (["One", "A"], Draft("Huge\n\nNext", (notes,)))
    assert [finding.action for finding in app.session.findings] == ["grow_context"]


def test_a_refused_edit_keeps_its_text_and_a_refused_regeneration_leaves_no_branch(app):
    app.turn("One", "A")
    app.session.regenerate(app.session.messages[1].id)
    app.job.refuse(TOO_LONG)
    app.settle()
    assert app.texts == ["One", "A"] and app.session.messages[1].branches == 1
    app.session.edit(app.session.messages[0].id, "Edited")
    app.job.refuse(TOO_LONG)
    app.settle()
    assert app.texts == ["Edited", ""]
    app.session.retry()
    assert sent(app) == [("user", "Edited")]
    app.answer("B")
    assert app.texts == ["Edited", "B"] and not app.causes


def test_a_crash_keeps_the_partial_reply_and_retries_only_when_asked(app):
    app.send("Story")
    app.job.write("Once")
    app.job.finish("error", CRASH)
    app.settle()
    assert app.texts[-1] == "Once" and len(app.runtime.jobs) == 1
    assert [finding.action for finding in app.session.findings] == ["retry"]
    app.session.retry()
    app.answer("Twice")
    app.session.switch_branch(app.session.messages[-1].id, -1)
    assert app.texts[-1] == "Once"


def test_messages_that_left_the_prompt_are_marked_until_they_fit_again(app, start):
    app.session.set_options(Options("Be brief."))
    for number in range(3):
        app.turn(f"Q{number}", f"A{number}")
    app.send("Q3")
    app.job.start(dropped=(1, 2, 5, 6))
    app.answer("A3")
    assert app.causes == ["context_trimmed"] and "4 earlier" in app.session.findings[0].title
    app = start()
    assert [message.text for message in app.session.messages if message.left_prompt] == [
        "Q0",
        "A0",
        "Q2",
        "A2",
    ]
    app.turn("Q4", "A4")
    assert not any(message.left_prompt for message in app.session.messages)


def test_a_reply_goes_on_in_its_own_chat_while_another_is_on_show(app):
    app.send("First")
    first = app.job
    app.session.new_chat()
    assert not app.session.busy
    app.turn("Second", "B")
    first.write("A")
    first.finish()
    app.settle()
    assert app.texts == ["Second", "B"]
    app.open("First")
    assert app.texts == ["First", "A"]


def test_drafts_are_kept_for_each_chat_and_blank_chats_are_not(app, start):
    app.turn("One", "A")
    app.session.set_draft(Draft("half a \ud83e thought"))
    app.session.new_chat()
    app.session.set_draft(Draft("never mind"))
    app.session.set_draft(Draft())
    app.session.new_chat()
    app.session.set_draft(draft := Draft("unsent", (Attachment("a.txt", "text"),)))
    app = start()
    assert app.session.chat.draft == draft
    assert {chat.draft.text for chat in app.history.chats} == {"unsent", "half a \ufffd thought"}


def test_rename_pin_and_delete_with_undo(app, start, database):
    app.turn("One", "zebra")
    one = app.session.chat.id
    app.session.new_chat()
    app.turn("Two", "B")
    app.history.rename(one, "  My\nnotes ")
    app.history.change(one, pinned=True)
    app.session.delete(one)
    assert not app.search("zebra") and app.runtime.forgotten == (one,)
    app.session.restore(one)
    app = start()
    assert [chat.name for chat in app.history.chats] == ["My notes", "Two"]
    app.session.delete(one)
    assert [chat.name for chat in start().history.chats] == ["Two"]
    assert b"zebra" not in database.read_bytes()


@pytest.mark.parametrize("ending", ["delete", "close"])
def test_ending_a_chat_in_mid_reply_stops_the_runtime(app, start, ending):
    app.send("Story")
    app.job.write("Once")
    if ending == "delete":
        app.session.delete(chat_id := app.session.chat.id)
        app.session.restore(chat_id)
    reply = start().session.messages[-1]
    assert app.job.job.done() and (reply.text, reply.finish_reason) == ("Once", "cancelled")


def test_presets_are_kept_and_the_default_starts_new_chats(app, start):
    app.history.save_preset("Pirate", pirate := Options("Arr.", temperature=1.3))
    app.session.use_preset("Pirate")
    app.turn("Ahoy", "Arr")
    app.history.save_preset("Default", Options("Be kind."))
    app = start()
    assert (app.session.preset, app.session.chat.options) == ("Pirate", pirate)
    app.session.new_chat()
    assert app.session.chat.options == Options("Be kind.") == start().session.chat.options


@pytest.mark.parametrize(
    ("draft", "title"),
    [
        (Draft("\n# Plan   a trip\nto Rome"), "Plan a trip"),
        (Draft("```python\nprint(1)\n```"), "print(1)"),
        (Draft("word " * 40), " ".join(["word"] * 12) + "…"),
        (Draft("天" * 100), "天" * 60 + "…"),
        (Draft("", (Attachment("report.pdf", "text"),)), "report.pdf"),
    ],
)
def test_automatic_titles(draft, title):
    assert title_for(draft) == title


def test_a_file_past_the_total_for_one_message_is_refused_and_the_rest_stay(app):
    for name, length in (("a", 4_000_000), ("b", 3_999_999), ("c", 2), ("d", 1)):
        app.session.attach(app.session.chat, Attachment(name, name * length))
    assert [attachment.name for attachment in app.session.chat.draft.attachments] == ["a", "b", "d"]
    assert app.causes == ["attachment_too_large"]
    app.session.set_draft(Draft())


@pytest.mark.parametrize("action", ["regenerate", "resume"])
def test_retry_repeats_what_failed_and_leaves_the_draft_alone(app, action):
    app.send("One")
    app.answer("A", "length")
    app.session.set_draft(Draft("not yet"))
    getattr(app.session, action)(app.session.messages[-1].id)
    app.job.refuse(CRASH)
    app.settle()
    app.session.retry()
    assert sent(app) == [("user", "One"), ("assistant", "A")][: 1 + (action == "resume")]
    assert len(app.runtime.jobs) == 3 and app.session.chat.draft.text == "not yet"


def test_a_reply_without_a_word_is_no_turn_of_the_next_prompt(app):
    app.send("One")
    app.job.finish("error", CRASH)
    app.settle()
    app.turn("Two", "B")
    app.send("Three")
    assert sent(app) == [("user", "One"), ("user", "Two"), ("assistant", "B"), ("user", "Three")]
    app.job.start(dropped=(0, 1, 2))
    app.answer("C")
    assert [message.text for message in app.session.messages if message.left_prompt] == ["One", "Two", "B"]


def test_stopping_a_regeneration_at_once_goes_back_to_the_branch_that_was_on_show(app):
    app.turn("One", "First")
    app.turn("Two", "B")
    app.session.regenerate(app.session.messages[1].id)
    app.answer("Second")
    app.session.switch_branch(app.session.messages[1].id, -1)
    app.session.regenerate(app.session.messages[1].id)
    app.session.stop()
    app.settle()
    assert app.texts == ["One", "First", "Two", "B"]


def test_the_words_that_come_after_a_stop_are_kept_but_not_after_a_deletion(app, start, database):
    app.runtime.lingers = True
    app.send("Story")
    app.job.write("Once")
    app.session.stop()
    app.answer(" upon", "cancelled")
    assert app.texts[-1] == "Once upon"
    app.send("More")
    app.job.write("Twice")
    app.session.delete(app.session.chat.id)
    app.history.purge()
    app.answer(" zebra", "cancelled")
    assert not start().history.chats and b"zebra" not in database.read_bytes()


def test_a_follow_up_waits_for_the_reply_even_in_a_chat_that_is_not_on_show(app):
    app.send("One")
    first = app.job
    app.send("Two")
    app.send("Three")
    chat = app.session.chat
    assert (chat.queued.text, chat.draft.text, len(app.runtime.jobs)) == ("Two\n\nThree", "", 1)
    app.session.new_chat()
    first.write("A")
    first.finish()
    app.settle()
    assert sent(app)[-1] == ("user", "Two\n\nThree") and app.session.writing == {chat.id}
    app.changes.clear()
    app.answer("B")
    assert app.session.writing == set() and set(app.changes) == {Change.CHATS}
    assert app.history.get(chat.id).queued.empty


@pytest.mark.parametrize("ending", ["stop", "crash", "unqueue", "close"])
def test_a_follow_up_that_is_not_sent_goes_back_to_the_draft(app, start, ending):
    app.send("One")
    app.job.write("A")
    app.send("Two")
    app.session.set_draft(Draft("Thr"))
    if ending == "crash":
        app.job.finish("error", CRASH)
    else:
        getattr(app.session, ending)()
    assert start().session.chat.draft.text == "Two\n\nThr" and len(app.runtime.jobs) == 1


def test_the_marks_stay_while_reasoning_needs_the_room(app, choose_model, monkeypatch):
    def at_once(work):
        (job := Job()).run(work)
        return job

    monkeypatch.setattr("radeonchat.chat.context_use.start_job", at_once)
    app.runtime.context = 256
    app.turn("Q" * 2000, "A")
    app.send("Short")
    app.job.start(dropped=(0, 1))
    app.answer("B")
    app.runtime.context = 700
    choose_model(reasoning=ReasoningControls(reasons=True))
    app.settle()
    assert app.session.messages[0].left_prompt
    choose_model("Plain")
    app.wait_until(lambda: not app.session.messages[0].left_prompt)


def test_the_marks_clear_when_the_context_has_grown_enough(app, start):
    app.runtime.context = 256
    app.turn("Q" * 2000, "A")
    app.send("Short")
    app.job.start(dropped=(0, 1))
    app.answer("B")
    app.session.model_changed()
    assert app.session.messages[0].left_prompt and app.session.used_tokens == 21
    app.runtime.context = 8192
    app.session.model_changed()
    for shown in (lambda: app, lambda: start(app.runtime)):
        again = shown()
        again.wait_until(lambda again=again: not again.session.messages[0].left_prompt)
        assert again.session.used_tokens == 501 and not again.causes
    app.runtime.context = 256
    again.session.model_changed()
    assert again.session.messages[0].left_prompt
