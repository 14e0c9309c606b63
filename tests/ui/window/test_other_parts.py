"""Tools, pictures and sources, in their places in the window."""

from radeonchat.chat import Options
from tests.tools.servers import add, calls_made, odd


def test_a_call_asks_above_the_composer_and_then_folds_into_the_transcript(open_app, tmp_path):
    user = open_app()
    add(user.session.toolbox, odd=odd(tmp_path))
    user.session.set_options(Options(tools=("odd/echo",)))
    user.ask("Echo")
    user.job.call(("echo", {"text": "okapi"}))
    user.wait(lambda: user.sees("wants to run “echo” on “odd”"))
    assert not calls_made(tmp_path)
    user.click("Allow once")
    user.write("It said")
    user.wait(lambda: user.sees("It said") and not user.sees("wants to run"))
    row = user.window.view.transcript.rows[2]
    folded = row.height()
    user.click("Used echo")
    assert row.height() > 2 * folded and calls_made(tmp_path) == ["echo"]
