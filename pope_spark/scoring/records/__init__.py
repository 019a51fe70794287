"""Files of records (JSON, CSV, xlsx, Parquet, Delta), read as columns of text."""
