"""Pairing each answer with its question, or refusing to."""
