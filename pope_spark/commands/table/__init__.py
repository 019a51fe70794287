"""The command `table`."""
