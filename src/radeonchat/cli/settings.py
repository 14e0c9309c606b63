"""The settings, as every command opens them."""

from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import note


def open_settings() -> SettingsStore:
    """Opening repairs a damaged file, so this is the one chance to say so."""
    settings = SettingsStore()
    if settings.problem:
        note(settings.problem.message)
    return settings
