"""Set up the memory management of a process that loads a model."""

import atexit
import gc
import os


def disable_onednn_cache() -> None:
    """Turn off oneDNN's kernel cache, unless the user has configured it. Call this before the first inference.

    On a CPU, PyTorch caches oneDNN kernels for each input size. They fragment the heap, so that freed tensors are not
    returned to the system, and DETR would grow by about 400 MB with each new size.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")


def free_objects_at_exit() -> None:
    """Restore the garbage collection at exit, which the command line skips for speed.

    Triton, which PyTorch imports, would otherwise print "nanobind: leaked" for each object that is left.
    """
    atexit.unregister(gc.freeze)
