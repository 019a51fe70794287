"""Paths, object stores, and text files as people save them."""
