"""The public functions. Each reads, calls the layers below, and writes."""
