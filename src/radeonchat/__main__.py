"""The entry point: chooses between the command line, the window and their child processes."""

import sys

from radeonchat.base.program import COMMANDS, READER_FLAG, TRAY_FLAG, WORKER_FLAG


def main() -> int:
    arguments = sys.argv[1:]
    first = arguments[0] if arguments else ""
    if first == WORKER_FLAG:
        from radeonchat.worker.main import serve

        return serve()
    if first == READER_FLAG:
        from radeonchat.documents.formats.child import serve_orders

        return serve_orders()
    if first in COMMANDS or (first.startswith("-") and first != TRAY_FLAG):
        from radeonchat.cli.main import run

        return run(arguments)
    from radeonchat.ui.startup.launch import open_window

    return open_window(arguments)


if __name__ == "__main__":
    sys.exit(main())
