"""A build's folder: its Delta tables, its runs and its scratch space."""
