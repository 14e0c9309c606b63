"""The readings of the GPU and the computer, each with a graph of the last minute."""

from radeonchat.ui.panel.live.panel import LivePanel

__all__ = ["LivePanel"]
