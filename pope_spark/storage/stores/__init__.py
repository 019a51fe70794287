"""How a job's rows get onto storage. Commands see a `Store`, and never ask which."""
