"""Compute CHAIR: find the objects that free-form captions mention, and count those that are not in the image."""
