"""Which store a job gets."""

from pope_spark.engines import Engine
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.storage.stores.delta_spark import DeltaSparkStore
from pope_spark.storage.stores.files import FilesStore
from pope_spark.storage.stores.store import Store


def open_store(engine: Engine, scratch: Location, writer: str = "auto") -> Store:
    if writer == DeltaSparkStore.name:
        if engine.name == "sail":
            raise InputError("--writer delta-spark needs --engine spark.")
        return DeltaSparkStore(engine, scratch)
    store = FilesStore(engine, scratch)
    obstacle = None if engine.is_local else store.obstacle()
    if obstacle is None:
        log.info("Writer: files, since the tasks can write to the output themselves")
        return store
    # Spark would write a local path to each executor's own disk, without complaint.
    if writer == FilesStore.name or engine.name == "sail" or (scratch.is_local and "does not see" in obstacle):
        raise InputError(
            f"The executors cannot write to {scratch.parent.parent}: {obstacle}\n"
            "Choose an --output that the driver and every executor reach by the same path."
        )
    log.info("Writer: delta-spark, since the executors' Python cannot write to the output: %s", obstacle)
    return DeltaSparkStore(engine, scratch)
