"""Match a model's answers to the questions, parse them, and compute the metrics. Nothing here imports Spark.

`answers` reads the files, `joins` matches them to the questions, `parsers` turns each text into a verdict,
`score_summary` computes the metrics, and `store` and `score_folder` store them.
"""
