"""Starting Apache Spark or Sail, and reading and writing files on either. Only this and storage know which."""
