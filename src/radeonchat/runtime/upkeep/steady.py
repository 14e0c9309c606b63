"""Tells a lasting condition from a passing one."""


class Steady:
    def __init__(self) -> None:
        self._since: float | None = None

    def holds(self, condition: object, now: float, seconds: float) -> bool:
        """Whether the condition was true every time it was asked, for that long."""
        if not condition:
            self._since = None
            return False
        self._since = now if self._since is None else self._since
        return now - self._since >= seconds
