"""The list of recent requests. It holds figures and outcomes, never their text."""

import threading
import time
from collections import OrderedDict
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

KEPT = 50


class Exchange(Struct, frozen=True):
    started: float  # seconds since the epoch
    route: str
    outcome: str = "waiting"  # then "working", and at last "done", "disconnected" or an error's code
    status: int | None = None  # as in HTTP; None until the request is over
    prompt_tokens: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = count()
        self._exchanges: OrderedDict[int, Exchange] = OrderedDict()

    def begin(self, route: str) -> int:
        with self._lock:
            number = next(self._numbers)
            self._exchanges[number] = Exchange(time.time(), route)
            if len(self._exchanges) > KEPT:
                self._exchanges.popitem(last=False)
            return number

    def update(self, number: int, **changes: Any) -> None:
        with self._lock:
            if old := self._exchanges.get(number):
                self._exchanges[number] = replace(old, seconds=time.time() - old.started, **changes)

    def newest_first(self) -> tuple[Exchange, ...]:
        with self._lock:
            return tuple(reversed(self._exchanges.values()))
