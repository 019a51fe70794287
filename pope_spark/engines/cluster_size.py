"""Works out from Spark's settings how many tasks a cluster can run once it has all its executors.

Spark's own `defaultParallelism` counts only the cores that have registered so far, which under dynamic allocation is
none at the start.
"""

import re
from collections.abc import Callable

from pope_spark.engines.engine import usable_cores

#: Assumed of a cluster that can grow without limit, or that does not tell its size. It is also Spark's default number
#: of shuffle partitions.
UNKNOWN_PARALLELISM = 200
#: From this many executors on, a limit is a platform's way of setting none. Dataproc's are 1,000 and 10,000.
_AS_GOOD_AS_UNLIMITED = 1000
#: What Spark takes for `spark.cores.max` if it is not set.
_NO_CORE_LIMIT = 2**31 - 1

Setting = Callable[[str], str | None]


def configured_parallelism(setting: Setting) -> int | None:
    """Return the most tasks that the settings let run at once, or None if they do not tell.

    `setting` returns the value of a Spark setting, or None if it is unset or hidden.
    """

    def count(key: str) -> int | None:
        value = (setting(key) or "").strip()
        return int(value) if value.isdecimal() and int(value) > 0 else None

    master = setting("spark.master") or ""
    if local := re.fullmatch(r"local(\[(\*|\d+).*\])?", master):
        return usable_cores() if local[2] == "*" else int(local[2] or 1)

    is_standalone = master.startswith("spark://")
    is_dynamic = (setting("spark.dynamicAllocation.enabled") or "").strip().lower() == "true"
    executors = count("spark.dynamicAllocation.maxExecutors" if is_dynamic else "spark.executor.instances")
    if is_dynamic and executors and executors >= _AS_GOOD_AS_UNLIMITED:
        executors = None
    # Without the setting, a standalone executor takes all of its worker's cores.
    executor_cores = count("spark.executor.cores") or (None if is_standalone else 1)
    task_cores = count("spark.task.cpus") or 1
    limits = []
    if executors and executor_cores:
        limits.append(executors * (executor_cores // task_cores))
    if is_standalone and (all_cores := count("spark.cores.max")) and all_cores < _NO_CORE_LIMIT:
        limits.append(all_cores // task_cores)
    if limits:
        return max(1, min(limits))
    return UNKNOWN_PARALLELISM if is_dynamic else None
