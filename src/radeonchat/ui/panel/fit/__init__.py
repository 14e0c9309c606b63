"""The side panel that fits a model to the GPU."""

from radeonchat.ui.panel.fit.panel import FitPanel

__all__ = ["FitPanel"]
