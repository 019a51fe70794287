"""DataFrame in, DataFrame out, written once for both engines. No paths."""
