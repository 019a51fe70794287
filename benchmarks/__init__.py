"""Benchmarks. They print ratios from one run; no test asserts a time."""
