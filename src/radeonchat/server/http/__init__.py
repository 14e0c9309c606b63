"""What every route shares: connections, access and bodies."""
