"""Processes on loopback that form a process group, and run the functions that they are sent."""

import multiprocessing
import os
import signal
import socket
import tempfile
from concurrent.futures import ProcessPoolExecutor, wait

import torch
import torch.distributed as dist

LOOPBACK = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
PATIENCE = 300  # seconds, after which a rank is taken to hang. A cold cache needs a good part of them


def _join(backend, folder, rank, size):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    if backend == "nccl":
        torch.cuda.set_device(rank)
    dist.init_process_group(backend, init_method=f"file://{folder}/store", rank=rank, world_size=size)


class Ranks:
    def __init__(self, size, backend="gloo"):
        self._folder, context = tempfile.TemporaryDirectory(), multiprocessing.get_context("spawn")
        self._pools = [
            ProcessPoolExecutor(1, context, _join, (backend, self._folder.name, rank, size))
            for rank in range(size)
        ]
        self._backend, self._processes = backend, self.run(os.getpid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._backend == "nccl":
            self.run(dist.destroy_process_group)
        for pool in self._pools:
            pool.shutdown()
        self._folder.cleanup()

    def _finished(self, function, arguments, keywords):
        futures = [pool.submit(function, *arguments, **keywords) for pool in self._pools]
        if late := wait(futures, PATIENCE).not_done:
            for future, process in zip(futures, self._processes, strict=True):
                if future in late:
                    os.kill(process, signal.SIGKILL)
            raise TimeoutError(f"A rank hangs in {function.__name__}.")
        return futures

    def run(self, function, *arguments, **keywords):
        """Each rank's result."""
        return [future.result() for future in self._finished(function, arguments, keywords)]

    def errors(self, function, *arguments, **keywords):
        """What each rank raises."""
        return [future.exception() for future in self._finished(function, arguments, keywords)]
