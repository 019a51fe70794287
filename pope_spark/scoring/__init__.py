"""Pairing answers with questions, parsing them, and the metrics. It never imports Spark."""
