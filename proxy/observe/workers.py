"""Lets any worker report the metrics of all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

#: `prometheus_client` reads this when it is imported, and then counts in files in that folder.
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@contextmanager
def shared_metrics() -> Iterator[None]:
    """Start the workers inside this. A worker's counts outlive it, so totals never fall."""
    with TemporaryDirectory(prefix="toolweave-metrics-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]
