"""A network's graph reaches each worker once: the scheduler hands it also to those that join."""

import uuid

from distributed import Worker, WorkerPlugin

from ..networks.graphs import graph_of, hold, release


class HeldNetwork(WorkerPlugin):
    def __init__(self, digest: str) -> None:
        self.name = f"llc-dask-network-{uuid.uuid4().hex}"
        self._digest, self._graph = digest, graph_of(digest)

    def setup(self, worker: Worker) -> None:
        hold(self._graph)

    def teardown(self, worker: Worker) -> None:
        release(self._digest)
