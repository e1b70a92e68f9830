"""Turns a caller's rows into the Points that a metric's kernels read, and refuses those that it cannot."""

import math
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import torch

from gpusolve.neighbors.metrics import Layout
from gpusolve.neighbors.ordering import Ordering, key_words, rows_record
from gpusolve.neighbors.tree import point_size
from gpusolve.runtime import Records, load, record


class Encoder:
    """The Points of one metric, in one precision, on one device."""

    def __init__(self, layout: Layout, dtype: torch.dtype, device: torch.device) -> None:
        self.layout, self.dtype, self.device = layout, dtype, device
        self.settings = record("MetricSettings", scale=layout.scale, is_reversed=layout.is_reversed)
        self.point_size = point_size(layout.columns, dtype)
        self.key_words = key_words(len(layout.lengths) if layout.lengths else layout.columns)
        # Squared distances must be finite, also where they are counted in turning radii.
        unit = min(layout.scale, 1.0) if layout.struct == "Dubins" else 1.0
        self._largest = unit * math.sqrt(torch.finfo(dtype).max) / 8
        self._encode = self.kernels("encode").encode

    def kernels(self, name: str, **parameters: int) -> SimpleNamespace:
        metric = {"Real": self.dtype, "kDimension": self.layout.columns, "Metric": self.layout.struct}
        return load(f"neighbors/{name}.h", self.device, **metric, **parameters)

    def empty(self, count: int) -> torch.Tensor:
        return torch.empty((count, self.point_size), dtype=torch.uint8, device=self.device)

    def encode(self, rows: torch.Tensor, **destination: Any) -> Records:
        """Queue the encoding, to the places that an Encoding record names. The result is for `check`."""
        refusal = Records("Refusal", self.device).clear()
        encoding = record("Encoding", largest=self._largest, **destination)
        self._encode(rows.shape[0], rows_record(rows), self.settings, encoding, refusal)
        return refusal

    def check(self, refusal: Records, rows: torch.Tensor, name: str) -> None:
        """Wait for the device, and raise if a row was refused."""
        if not refusal.read().is_refused:
            return
        wrong = ~(rows.double().abs() <= self._largest).all(dim=1)
        rule = f"be free of NaN, infinity and values past {self._largest:.0e}"
        if not wrong.any():
            wrong, rule = ~rows[:, 3:].any(dim=1), "not hold a zero quaternion"
        row = int(wrong.nonzero()[0])
        raise ValueError(f"{name} must {rule}, but row {row} is {rows[row].tolist()}.")

    def ordering(self, points: torch.Tensor) -> Ordering:
        """Queue a sort of Points along a curve through cells that the metric sees as cubes."""
        columns, lengths = points.view(self.dtype), self.layout.lengths
        if lengths is None:
            return Ordering.of(columns, self.layout.columns)
        return Ordering.of(columns[:, : len(lengths)] * columns.new_tensor(lengths), len(lengths))


encoder_for = lru_cache(Encoder)
