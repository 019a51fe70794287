"""The command `vacuum`."""
