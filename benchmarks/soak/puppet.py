"""The real app, with a user's hands: each line on stdin is done on the GUI thread, and answered on stdout."""

import json
import logging
import sys
import threading
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest

import tests
from radeonchat.__main__ import main
from radeonchat.base.load_options import LoadOptions
from radeonchat.tools import ServerConfig
from radeonchat.ui.background import on_gui_thread
from radeonchat.ui.window.main_window import MainWindow


class Hands:
    def __init__(self, window):
        self.window, self.session, self.box = window, window.session, window.view.composer.box
        self.bridge, self.settings = window.bridge, window.app.settings
        self.feed = None

    def look(self):
        state, session = self.bridge.state, self.session
        last = session.messages[-1] if session.messages else None
        return {
            "phase": state.phase,
            "model": state.model and state.model.path.name,
            "loaded": state.loaded is not None,
            "load_id": state.load_id,
            "restoring": session.restoring,
            "busy": session.busy,
            "question": next((m.text for m in reversed(session.messages) if m.role == "user"), ""),
            "draft": self.box.toPlainText(),
            "attached": len(session.chat.draft.attachments),
            "asks": session.approval is not None,
            "calls": sum(len(message.tool_calls) for message in session.messages),
            "results": sum(message.role == "tool" for message in session.messages),
            "api": self.window.app.api_url,
            "ending": last and last.finish_reason,
            "tokens": last.tokens if last else 0,
            "causes": [finding.cause for finding in (*state.findings, *session.findings)],
            "titles": [finding.title for finding in (*state.findings, *session.findings)],
            "unsaved": session.history.save_problem is not None,
            "downloads": {
                each.title: [each.phase, str(each.path)]
                for each in (self.feed.downloads.current if self.feed else ())
            },
        }

    def type(self, text, reply_tokens):
        self.session.set_options(replace(self.session.chat.options, max_tokens=reply_tokens, temperature=0))
        self.box.moveCursor(QTextCursor.MoveOperation.End)
        self.box.insertPlainText(text)

    def enter(self):
        QTest.keyClick(self.box, Qt.Key.Key_Return)

    def menu(self, name):
        getattr(self.window.commands, name).trigger()

    def pick(self, path):
        self.settings.update(model_wishes={path: LoadOptions(threads=1, context=4096)})
        self.window.app.models.open(Path(path))

    def download(self, address):
        from radeonchat.models import order_address
        from radeonchat.ui.models.feeds import DownloadFeed

        self.window.dialogs.show_models()
        self.feed = DownloadFeed.of(self.bridge, self.settings)
        self.feed.downloads.start(address, partial(order_address, address, choose=None))

    def attach(self, path):
        self.window.open_files([Path(path)])

    def share(self):
        self.window.app.api.start(port=0, key="")

    def allow(self):
        self.session.decide("once")

    def force_a_call(self, tool, folder):
        """Random weights never call a tool by themselves, so the next request must."""
        runtime, server = self.bridge.runtime, str(Path(tests.__path__[0], "tools", "odd_server.py"))
        self.session.toolbox.add([ServerConfig("odd", sys.executable, (server, "plain", folder))]).result()
        self.session.set_options(replace(self.session.chat.options, tools=(f"odd/{tool}",)))

        def complete(request, *arguments, **options):
            del runtime.complete
            return runtime.complete(
                replace(request, tool_choice="required", parallel_tool_calls=False), *arguments, **options
            )

        runtime.complete = complete

    def close_dialogs(self):
        self.window.dialogs.close_all()


def take_orders(window):
    # The log file cannot be relied on to show a traceback while its disk is full.
    tracebacks = logging.StreamHandler()
    tracebacks.addFilter(lambda record: bool(record.exc_info))
    logging.getLogger("radeonchat").addHandler(tracebacks)
    hands = Hands(window)

    def obey(line):
        name, *arguments = json.loads(line)
        getattr(hands, name)(*arguments)
        print(json.dumps(hands.look()), flush=True)

    def listen(post):
        for line in sys.stdin.buffer.raw:
            post(line)

    threading.Thread(target=listen, args=(on_gui_thread(window, obey),), daemon=True).start()


def open_with_hands(window, model, open_window=MainWindow.open):
    window.started.connect(lambda: take_orders(window))
    open_window(window, model)


if __name__ == "__main__":
    MainWindow.open = open_with_hands
    sys.exit(main())
