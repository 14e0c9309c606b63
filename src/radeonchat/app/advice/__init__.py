"""Which models, quantisations and draft models suit this computer."""
