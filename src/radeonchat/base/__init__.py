"""What every package needs: folders, settings, findings, downloads."""
