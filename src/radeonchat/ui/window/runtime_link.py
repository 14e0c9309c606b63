"""The bridge's former name."""

from radeonchat.ui.background import RuntimeBridge

RuntimeLink = RuntimeBridge
