"""A nightly job for Airflow 3: add the day's images, apply the takedowns, and free the space of old runs.

Copy this file into Airflow's DAG folder, and set the variable `pope_spark_folder`. That folder holds:

    annotations/2026-01-31.jsonl    each day's new images
    takedowns.txt                   the ids of the images to remove, one a line; it may be empty
    tables/                         the output, which the first night creates

The variable `pope_spark_command` names the program if it is not on the PATH, as when it has an environment of its own.
"""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from airflow.sdk import Variable, dag, task
from airflow.sdk.exceptions import AirflowFailException

FOLDER = "{{ var.value.pope_spark_folder }}"
TABLES = f"{FOLDER}/tables"
#: Bad input, and a check that failed. Any other failure is safe to retry.
FINAL_STATUSES = (2, 3)


@task(retries=2, retry_delay=timedelta(minutes=10), multiple_outputs=False)
def pope_spark(*arguments: str) -> dict:
    """Run one command, and return its JSON result."""
    program = Variable.get("pope_spark_command", default="pope-spark")
    done = subprocess.run([program, *arguments, "--json"], capture_output=True, text=True, check=False)
    print(done.stderr)
    if done.returncode in FINAL_STATUSES:
        raise AirflowFailException(f"pope-spark ended with exit status {done.returncode}: {done.stdout}")
    done.check_returncode()
    return json.loads(done.stdout)


@dag(schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False, max_active_runs=1)
def pope_spark_nightly() -> None:
    append = pope_spark.override(task_id="append")(
        "build", "--append", "--input", FOLDER + "/annotations/{{ ds }}.jsonl", "--output", TABLES
    )
    # A takedown must not wait for a day's annotations, so it runs however the append has ended.
    remove = pope_spark.override(task_id="remove", trigger_rule="all_done")(
        "remove", "--tables", TABLES, "--images", f"{FOLDER}/takedowns.txt", "--allow-missing"
    )
    vacuum = pope_spark.override(task_id="vacuum")("vacuum", "--tables", TABLES, "--keep-days", "14")
    append >> remove >> vacuum
    append >> vacuum  # the last task decides the run's state, so it must see a failed append


pope_spark_nightly()
