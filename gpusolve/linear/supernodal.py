"""Cholesky factorisation for the CPU: dense panels in the order of least degree."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpusolve.linear.direct import ADVICE, BlockReader, DirectSolver
from gpusolve.linear.normal import NormalEquations
from gpusolve.runtime import CPU, check_fits, constant, load, record, size_of, target_for, zeroed_records

_SPARE = constant("linear/panel_product.h", "kSpare")
_LEAST_FLOPS_TO_SHARE = 2e7  # with fewer, threads mostly wait for each other


def _room(name: str, count: int) -> np.ndarray:
    return np.empty(count * size_of(name), np.uint8)


class Panels:
    """The pattern of the factor for the tiles `keys`. The search gives up at `most_products`."""

    def __init__(self, keys: torch.Tensor, nodes: int, most_width: int, most_products: float) -> None:
        self._kernels, links = load("linear/symbolic.h", CPU), 2 * (len(keys) - nodes)
        self._tally, (rank, panel_of, order) = zeroed_records("PanelTally", 1), np.empty((3, nodes), np.int32)
        self._analysis = record(
            "Analysis",
            links=record(
                "Links",
                nodes=nodes,
                starts=np.empty(nodes + 1, np.int32),
                neighbours=np.empty(links, np.int32),
            ),
            quotients=_room("Quotient", nodes),
            columns=_room("Column", nodes),
            order=order,
            pool=np.empty(2 * (links + nodes), np.int32),
        )
        self._found = record(
            "Supernodes",
            nodes=nodes,
            tally=self._tally,
            rank=rank,
            panel_of=panel_of,
            panels=_room("Panel", nodes + 1),
        )
        self._kernels.find_panels(1, self._analysis, self._found, keys, len(keys), most_width, most_products)
        self.tally = self._tally[0]
        self.products = float(self.tally["products"]) if self.tally["panels"] else math.inf

    @cached_property
    def supernodes(self) -> Any:
        rows = int(self.tally["rows"])
        check_fits(rows * (4 + size_of("Update")), CPU, "Planning the factorisation", ADVICE)
        supernodes = record(
            "Supernodes",
            **self._found.members,
            rows=np.empty(rows, np.int32),
            updates=_room("Update", rows),
            tasks=_room("Task", self.tally["panels"]),
        )
        self._kernels.fill_panels(1, self._analysis, supernodes)
        del self._analysis
        return supernodes


class SupernodalCholesky(DirectSolver):
    def __init__(self, normal: NormalEquations, panels: Panels, right_side: torch.Tensor) -> None:
        (self._nodes, width), tally = normal.structure.kept, panels.tally
        super().__init__(normal, right_side, "linear/supernodal.h", int(tally["tiles"]) * width**2 + _SPARE)
        self._tallest = int(tally["tallest"]) * width
        self._is_shared = 2 * panels.products * width**3 > _LEAST_FLOPS_TO_SHARE
        self._progress = torch.empty(1 + int(tally["panels"]), dtype=torch.int32, device=CPU)
        self._factor = record(
            "PanelFactor",
            order=panels.supernodes,
            entries=self._memory,
            roots=right_side.new_empty(self._nodes * width**2),
            work=right_side.new_empty(normal.size + self._tallest),
        )

    def _factorise(self) -> None:
        threads = target_for(CPU).width() if self._is_shared else 1
        places = self._progress.new_empty(threads * self._nodes)
        self._kernels.factor.together(threads, self._factor, self._progress.zero_(), places)
        self._is_factored = True

    def solve(self, tolerance: float) -> None:
        if not self._is_factored:
            self._factorise()
        self._kernels.solve(1, self._factor, self.right_side, self.solution, self.outcomes)

    def selected_inverse(self) -> BlockReader:
        self._factorise()
        kernels = self._normal.load("linear/supernodal_inverse.h", Real=self._memory.dtype)
        kernels.invert_panels(1, self._factor, self._memory.new_empty(self._tallest**2 + _SPARE))
        return self._reader(kernels, self._factor)
