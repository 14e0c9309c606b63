"""The real app, with a user's hands: each line on stdin is done on the GUI thread, and answered on stdout."""

import json
import logging
import os
import resource
import signal
import sqlite3
import sys
import threading
from functools import partial, partialmethod
from pathlib import Path

import msgspec
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest

import tests
from radeonchat.__main__ import main
from radeonchat.app import App
from radeonchat.base.settings import Settings
from radeonchat.tools import ServerConfig
from radeonchat.ui.background import on_gui_thread
from radeonchat.ui.window.main_window import MainWindow

_NO_ARGUMENTS = {"parameters": {"type": "object", "properties": {}, "additionalProperties": False}}


class Hands:
    def __init__(self, window):
        self.window, self.session, self.box = window, window.session, window.view.composer.box
        self.bridge, self.settings = window.bridge, window.app.settings
        self.feed, self.readings = None, 0
        self.bridge.runtime.subscribe_readings(lambda _: setattr(self, "readings", self.readings + 1))

    def look(self):
        state, session, loaded = self.bridge.state, self.session, self.bridge.state.loaded
        messages, findings = session.messages, (*state.findings, *session.findings)
        last = messages[-1] if messages else None
        return {
            "phase": state.phase,
            "activity": session.activity.text if session.activity else "",
            "model": state.model and state.model.path.name,
            "backend": loaded and loaded.backend,
            "on_card": sum(gpu.total for gpu in loaded.placement.gpus.values()) if loaded else 0,
            "projector": bool(loaded and loaded.projector),
            "trouble": state.trouble,
            "running": [path.name for path, host in state.hosts.items() if host.loaded],
            "requests": sum(host.active + host.waiting for host in state.hosts.values()),
            "load_id": state.load_id,
            "readings": self.readings,
            "restoring": session.restoring,
            "busy": session.busy,
            "question": next((each.text for each in reversed(messages) if each.role == "user"), ""),
            "draft": self.box.toPlainText(),
            "attached": len(session.chat.draft.attachments),
            "pictures": [each.blob for message in messages for each in message.attachments if each.blob],
            "asks": session.approval is not None,
            "calls": sum(len(message.tool_calls) for message in messages),
            "results": [message.tool_outcome for message in messages if message.role == "tool"],
            "api": self.window.app.api_url,
            "ending": last and last.finish_reason,
            "tokens": last.tokens if last else 0,
            "writer": last and last.model,
            "sources": [source.name for source in last.sources] if last else [],
            "causes": [finding.cause for finding in findings],
            "titles": [finding.title for finding in findings],
            "unsaved": session.history.save_problem is not None,
            "downloads": {
                each.title: [each.phase, str(each.path)]
                for each in (self.feed.downloads.current if self.feed else ())
            },
        }

    def send(self, text, reply_tokens):
        self.session.set_options(replace(self.session.chat.options, max_tokens=reply_tokens, temperature=0))
        self.box.moveCursor(QTextCursor.MoveOperation.End)
        self.box.insertPlainText(text)
        QTest.keyClick(self.box, Qt.Key.Key_Return)

    def menu(self, name):
        getattr(self.window.commands, name).trigger()

    def set(self, values):
        wanted = msgspec.convert(values, Settings)
        self.settings.update(**{name: getattr(wanted, name) for name in values})

    def pick(self, path):
        self.window.app.models.open(Path(path))

    def retest(self):
        self.bridge.runtime.retest()

    def download(self, address):
        from radeonchat.models import order_address
        from radeonchat.ui.models.feeds import DownloadFeed

        self.window.dialogs.show_models()
        self.feed = DownloadFeed.of(self.bridge, self.settings)
        self.feed.downloads.start(address, partial(order_address, address, choose=None))

    def close_dialogs(self):
        self.window.dialogs.close_all()

    def attach(self, path):
        self.window.open_files([Path(path)])

    def start_api(self):
        self.window.app.api.start(host="127.0.0.1", port=0, key="")

    def force_a_call(self, tool, folder):
        """Random weights never call a tool by themselves, nor end its arguments, so the next request must."""
        runtime, server = self.bridge.runtime, str(Path(tests.__path__[0], "tools", "odd_server.py"))
        self.session.toolbox.add([ServerConfig("odd", sys.executable, (server, "plain", folder))]).result()
        self.session.set_options(replace(self.session.chat.options, tools=(f"odd/{tool}",)))

        def complete(request, *arguments, **options):
            if request.tools:
                del runtime.complete
                tools = tuple(each | {"function": each["function"] | _NO_ARGUMENTS} for each in request.tools)
                request = replace(request, tools=tools, tool_choice="required", parallel_tool_calls=False)
            return type(runtime).complete(runtime, request, *arguments, **options)

        runtime.complete = complete

    def allow(self):
        self.session.decide("once")


def take_orders(window):
    # The log file cannot be relied on to show a traceback while its disk is full.
    tracebacks = logging.StreamHandler()
    tracebacks.addFilter(lambda record: bool(record.exc_info))
    logging.getLogger("radeonchat").addHandler(tracebacks)
    hands = Hands(window)

    def obey(line):
        name, *arguments = json.loads(line)
        try:
            getattr(hands, name)(*arguments)
        finally:
            print(json.dumps(hands.look()), flush=True)

    def listen(post):
        # The buffered reader's lock would hold up the interpreter's exit.
        for line in sys.stdin.buffer.raw:
            post(line)
        os._exit(1)  # the soak has gone

    threading.Thread(target=listen, args=(on_gui_thread(window, obey),), daemon=True).start()


def open_with_hands(window, model, open_window=MainWindow.open):
    window.started.connect(lambda: take_orders(window))
    open_window(window, model)


def start_runtime(settings):
    """On the described machine, with game mode's half minutes cut to seconds."""
    from radeonchat.hardware import detect
    from radeonchat.runtime import Runtime
    from radeonchat.runtime.upkeep import game_mode, recovery

    game_mode.IDLE_SECONDS = game_mode.FREE_SECONDS = game_mode._LONGEST_WAIT_SECONDS = 2
    recovery.FREE_SECONDS = 0.5
    return Runtime(settings, partial(detect, Path(os.environ["SOAK_MACHINE"])))


def connect_and_die(words, path, *arguments, connect=sqlite3.connect, **options):
    """The app is killed at the migration's statement that has these words, or half way through its commit."""
    connection, statements = connect(path, *arguments, **options), []

    def trace(statement):
        statements.append(statement)
        if words not in statement or not any("CREATE TABLE" in each for each in statements):
            return
        if words != "COMMIT":
            os.kill(os.getpid(), signal.SIGKILL)
        # SQLite overwrites the old pages first. The system ends the app as it adds the first new one.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (Path(path).stat().st_size,) * 2)

    connection.set_trace_callback(trace)
    return connection


if __name__ == "__main__":
    MainWindow.open = open_with_hands
    App.__init__ = partialmethod(App.__init__, start_runtime=start_runtime)
    if words := os.environ.get("SOAK_DIE_AT"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        sqlite3.connect = partial(connect_and_die, words)
    sys.exit(main())
