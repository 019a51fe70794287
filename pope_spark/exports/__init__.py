"""Question files for evaluation harnesses and for training."""
