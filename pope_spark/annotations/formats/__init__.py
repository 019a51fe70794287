"""One class for each value of `--input-format`. `registry.py` lists them."""
