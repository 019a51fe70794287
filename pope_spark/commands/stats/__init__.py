"""The command `stats`."""
