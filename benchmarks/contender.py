"""What the benchmark needs to know about a proxy."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from benchmarks.client import Client
from benchmarks.processes import Server
from benchmarks.rig import Rig
from benchmarks.workloads import Workload


class Contender(ABC):
    name: str
    #: Whether it refuses a request that has the wrong key.
    checks_keys = True
    #: How many samples' worth of requests it gets before it is timed.
    warm_up = 1

    def can_run(self, workload: Workload) -> bool:
        return True

    @abstractmethod
    def serve(self, rig: Rig, workload: Workload) -> AbstractAsyncContextManager[Server]:
        """One worker on loopback, set up for this workload alone."""

    def client(self, rig: Rig, workload: Workload, url: str) -> Client:
        return Client(url, workload)
