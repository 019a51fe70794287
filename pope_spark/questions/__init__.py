"""Question files: the exports that write them, and the one reader of them."""
