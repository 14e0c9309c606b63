"""Rotating log files. Chat text, tokens and keys are never passed to a logger."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from radeonchat.base import folders

MAX_LOG_BYTES = 2**20
KEPT_LOGS = 3


def start_logging(name: str) -> None:
    logger = logging.getLogger("radeonchat")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    for old in logger.handlers:
        old.close()
    logger.handlers = [logging.NullHandler()]
    # A full or read-only disk costs the log and nothing else.
    logging.raiseExceptions = False
    with suppress(OSError):
        folders.log_dir().mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(
            folders.log_dir() / f"{name}.log", "a", MAX_LOG_BYTES, KEPT_LOGS, encoding="utf-8", delay=False
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logger.addHandler(handler)
