"""The command `chair`."""
