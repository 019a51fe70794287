"""Parsing, joining, scoring, comparing and reporting, on Arrow. Never imports Spark."""
