"""The command `examples`."""
