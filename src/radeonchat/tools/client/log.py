"""The end of what a server has printed."""

SEE_LOG = "Its log is on the Tools page."
_KEPT_CHARACTERS = 64_000


class ServerLog:
    """It stays in memory, since servers print keys and the user's text."""

    def __init__(self) -> None:
        self.text = ""

    def add(self, text: str) -> None:
        self.text = (self.text + text[-_KEPT_CHARACTERS:])[-_KEPT_CHARACTERS:]

    @property
    def tail(self) -> str:
        return self.text[-2000:].strip()
