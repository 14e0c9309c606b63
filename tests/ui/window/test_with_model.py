"""The real window, over the real worker and a real model."""

import psutil
import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Options


def remember(model, **load_options):
    """One thread, because several spin against each other on a busy machine."""
    settings = SettingsStore()
    settings.update(model_wishes={str(model): LoadOptions(**{"backend": "cpu", "threads": 1} | load_options)})
    settings.flush()


def reply_to(user, question):
    user.paste(question)
    user.press("Return")
    user.wait(lambda: not user.session.busy)
    return user.session.messages[-1] if user.session.messages else None


def test_the_capital_of_france_is_paris(open_app, smol_model):
    remember(smol_model)
    user = open_app(real=True)
    user.drop(smol_model)
    user.session.set_options(Options(temperature=0, max_tokens=12))
    user.ask("What is the capital of France?")
    user.wait(lambda: user.sees("Paris") and not user.session.busy)
    reply = user.session.messages[-1]
    assert (reply.model, reply.backend) == (smol_model.stem, "cpu") and reply.tokens_per_second > 0
    user.wait(lambda: "tok/s" in user.window.header.chip.text())
    assert user.window.header.chip.text().startswith("CPU") and user.session.used_tokens > 10

    user.press("Ctrl+E")
    user.wait(lambda: user.window.header.chip.text() == "Not loaded")
    assert reply_to(user, "And of Italy?").text

    user = open_app(real=True)
    user.wait(lambda: user.sees("Paris") and user.window.header.picker.text() == smol_model.stem)
    assert user.runtime.state.loaded is None
    user.type("A")
    user.wait(lambda: user.runtime.state.loaded)


def test_old_turns_leave_visibly_and_an_oversized_message_stays_editable(open_app, smol_model):
    remember(smol_model, context=256)
    user = open_app(smol_model, real=True)
    user.wait(lambda: user.runtime.state.loaded)
    user.session.set_options(Options("Be brief.", max_tokens=2))
    for number in range(4):
        reply_to(user, f"Turn {number}:" + " apple" * 70)
    messages = user.session.messages
    assert len(messages) == 8 and messages[0].left_prompt and messages[1].left_prompt
    assert not messages[-2].left_prompt and user.banner("context_trimmed").isVisible()

    reply_to(user, oversized := "pear" + " pear" * 599)
    refusal = user.banner("prompt_too_long")
    assert "256" in refusal.finding.message
    assert user.composer.box.text() == oversized and len(user.session.messages) == 8

    user.wait(lambda: user.composer.tokens_needed > 600)
    user.click("Grow the context", refusal)
    user.wait(lambda: (loaded := user.runtime.state.loaded) and loaded.placement.context > 600)
    user.wait(lambda: not user.session.messages[0].left_prompt and user.session.used_tokens > 256)
    user.press("Return")
    user.wait(lambda: not user.session.busy)
    assert user.session.messages[-2].text == oversized


def test_a_dead_worker_leaves_the_window_and_the_partial_reply(open_app, smol_model):
    remember(smol_model)
    user = open_app(smol_model, real=True)
    user.wait(lambda: user.runtime.state.loaded)
    user.session.set_options(Options(temperature=0))
    user.ask("Write a very long story about a dragon.")
    user.wait(lambda: user.session.messages[-1].text)
    for child in psutil.Process().children():
        if "--worker" in child.cmdline():
            child.kill()
    user.wait(lambda: not user.session.busy)
    assert user.session.messages[-1].text and user.session.messages[-1].finish_reason == "error"
    user.session.set_options(replace(user.session.chat.options, max_tokens=2))
    user.click("Try again", user.window.view.banners)
    user.wait(lambda: not user.session.busy)
    assert (user.session.messages[-1].finish_reason, user.session.messages[-1].branches) == ("length", 2)


def test_a_model_without_a_template_lets_the_user_pick_one(open_app, smol_model, tmp_path):
    remember(model := tmp_path / "bare.gguf")
    model.write_bytes(smol_model.read_bytes().replace(b"chat_template", b"something_odd", 1))
    user = open_app(model, real=True)
    user.wait(lambda: user.runtime.state.loaded)
    user.session.set_options(Options(max_tokens=2))
    reply_to(user, "Hello")
    user.click("Pick a template", user.banner("no_template"))
    user.click("Use this template", user.dialog())
    user.back_to_window()
    user.press("Return")
    user.wait(lambda: not user.session.busy)
    assert user.session.messages[-1].prompt_tokens and not user.window.view.banners.shown


def test_a_refusal_goes_once_its_cause_is_mended_by_hand(open_app, smol_model):
    remember(smol_model, context=256)
    user = open_app(real=True)
    banners = user.window.view.banners
    reply_to(user, "pear" + " pear" * 299)
    user.banner("no_model")
    user.drop(smol_model)
    user.wait(lambda: user.runtime.state.loaded and not banners.shown)

    user.press("Return")
    user.banner("prompt_too_long")
    user.press("Ctrl+G")
    user.window.frame.panel.fit.context.number.setValue(512)
    user.click("Apply")
    user.wait(lambda: not banners.shown)


def test_apply_stays_in_sight_in_a_small_window(open_app, smol_model):
    remember(smol_model)
    user = open_app(smol_model, real=True)
    user.window.resize(800, 560)
    user.press("Ctrl+G")
    fit = user.window.frame.panel.fit
    fit.advanced_button.click()
    user.wait(lambda: fit.apply_button.visibleRegion().boundingRect() == fit.apply_button.rect())


@pytest.mark.parametrize("content", [b"", b"<html>"])
def test_a_broken_model_file_gets_its_cause(open_app, tmp_path, content):
    (model := tmp_path / "broken.gguf").write_bytes(content)
    user = open_app(real=True)
    user.drop(model)
    assert (
        model.name in user.banner("corrupt_model").finding.message
        and len(user.window.view.banners.shown) == 1
    )
