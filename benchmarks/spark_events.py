"""What a Spark job shuffled and wrote, from its event log."""

import json
import shlex
from pathlib import Path


def logging_to(folder: Path) -> dict[str, str]:
    """The environment in which a job leaves its event log in `folder`."""
    folder.mkdir(parents=True)
    settings = {"enabled": "true", "dir": folder.as_uri(), "compress": "false", "rolling.enabled": "false"}
    words = [word for key, value in settings.items() for word in ("--conf", f"spark.eventLog.{key}={value}")]
    return {"PYSPARK_SUBMIT_ARGS": shlex.join([*words, "pyspark-shell"])}


def bytes_moved(folder: Path) -> tuple[int, int]:
    """Shuffled, and written to tables and scratch space."""
    lines = (line for log in folder.glob("[!.]*") for line in log.read_text().splitlines())
    ended = (json.loads(line) for line in lines if '"SparkListenerTaskEnd"' in line)
    tasks = [event["Task Metrics"] for event in ended if "Task Metrics" in event]
    shuffled = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)
    return shuffled, sum(task["Output Metrics"]["Bytes Written"] for task in tasks)
