"""The algorithm in plain Python, on the standard library alone: the oracle for the kernels and the pipeline."""
