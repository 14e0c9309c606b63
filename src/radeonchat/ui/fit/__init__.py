"""The side panel that fits a model to the GPU."""

from radeonchat.ui.fit.panel import FitPanel

__all__ = ["FitPanel"]
