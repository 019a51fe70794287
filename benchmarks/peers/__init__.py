"""What users would write themselves, and the floors. Each is a program: `python -m benchmarks.peers.NAME`."""
