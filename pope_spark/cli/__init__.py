"""The command line over the public functions. Importing it loads no heavy library."""
