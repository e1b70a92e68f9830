"""Turns a caller's rows into the Points that a metric's kernels read, and refuses those that it cannot."""

import math
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.metrics import Layout
from gpusolve.neighbors.ordering import Ordering, key_words, rows_record
from gpusolve.neighbors.tree import point_size
from gpusolve.runtime import Records, constant, load, record
from gpusolve.runtime.pages import empty


class Encoder:
    """The Points of one metric, in one precision, on one device."""

    def __init__(self, layout: Layout, dtype: torch.dtype, device: torch.device) -> None:
        self.layout, self.dtype, self.device = layout, dtype, device
        self.settings = record("MetricSettings", scale=layout.scale, is_reversed=layout.is_reversed)
        self.point_size = point_size(layout.columns, dtype)
        self.key_words = key_words(len(layout.lengths) if layout.lengths else layout.columns)
        self._largest = math.sqrt(torch.finfo(dtype).max) / 8  # squared distances must be finite
        self._encode = self.kernels("encode").encode

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.layout, self.dtype, self.device)

    def kernels(self, name: str, **parameters: int) -> SimpleNamespace:
        metric = {"Real": self.dtype, "kDimension": self.layout.columns, "Metric": self.layout.struct}
        return load(f"neighbors/{name}.h", self.device, **metric, **parameters)

    def empty(self, count: int) -> torch.Tensor:
        return empty((count, self.point_size), torch.uint8, self.device)

    def encode(self, rows: torch.Tensor, **destination: Any) -> Records:
        """Queue the encoding, to the places that an Encoding record names. The result is for `check`."""
        refusal = Records("Refusal", self.device).clear()
        encoding = record("Encoding", positions=self.layout.positions, largest=self._largest, **destination)
        self._encode(rows.shape[0], rows_record(rows), self.settings, encoding, refusal)
        return refusal

    def encoded(self, rows: torch.Tensor, name: str) -> torch.Tensor:
        """The Points of rows in a batch of any shape, once they are checked."""
        flat = rows.reshape(-1, self.layout.width)
        points = self.empty(flat.shape[0])
        self.check(self.encode(flat, points=points), rows, name)
        return points.view(*rows.shape[:-1], self.point_size)

    def check(self, refusal: Records, rows: torch.Tensor, name: str) -> None:
        """Wait for the device, and raise if a row was refused. `rows` may be a batch of any shape."""
        if not refusal.read().is_refused:
            return
        flat = rows.reshape(-1, self.layout.width)
        faults, rule, advice = self._diagnose(flat)
        row = int(faults.double().argmax())
        place = ", ".join(map(str, np.unravel_index(row, rows.shape[:-1])))
        where = "it" if rows.ndim == 1 else f"row {row}" if rows.ndim == 2 else f"{name}[{place}]"
        raise ValueError(f"{name} must {rule}, but {where} is {flat[row].tolist()}.{advice}")

    def _diagnose(self, rows: torch.Tensor) -> tuple[torch.Tensor, str, str]:
        """How far each row is at fault, the rule that the worst breaks, and any advice."""
        positions, angles = rows.double().tensor_split([self.layout.positions], dim=1)
        wrong = ~rows.isfinite().all(dim=1) | (positions.abs() > self._largest).any(dim=1)
        if wrong.any():
            return wrong, f"be free of NaN, infinity and values past {self._largest:.0e}", ""
        if self.layout.struct == "SE3":
            return ~angles.any(dim=1), "not hold a zero quaternion", ""
        reach = 0.5 ** constant("neighbors/dubins_metric.h", "kLeastPlaces") / torch.finfo(rows.dtype).eps
        rule = (
            f"lie within {reach:.4g} turning radii of the origin, less one for each radian of heading, "
            f"or FP{8 * rows.itemsize} is too coarse for a radius of {self.layout.scale:g}"
        )
        advice = " Use FP64, move" if rows.dtype == torch.float32 else " Move"
        sizes = positions.norm(dim=1) / self.layout.scale + angles[:, 0].abs()
        return sizes, rule, f"{advice} the origin, or wrap the headings."

    def ordering(self, points: torch.Tensor) -> Ordering:
        """Queue a sort of Points along a curve through cells that the metric sees as cubes."""
        columns, lengths = points.view(self.dtype), self.layout.lengths
        if lengths is None:
            return Ordering.of(columns, self.layout.columns)
        return Ordering.of(columns[:, : len(lengths)] * columns.new_tensor(lengths), len(lengths))


encoder_for = lru_cache(Encoder)
