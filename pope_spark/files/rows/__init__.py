"""The one reader of rows, from any table-like file or frame. It serves annotations, questions and all else."""
