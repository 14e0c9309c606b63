"""The program without a front: what the window and the command line both show and ask."""

from radeonchat.app.application import App

__all__ = ["App"]
