"""Surveys a point set, and sorts its rows so that neighbours in space are neighbours in the list."""

from itertools import accumulate
from typing import Any

import torch

from gpusolve.runtime import Records, constant, load, record, record_type, target_for

MOST_ROWS = 2**28 - 1  # a leaf's position and size share 31 bits
_ROWS_PER_SORT_PART = 2048
_SAMPLES_PER_BLOCK = 4


def rows_record(array: torch.Tensor | None) -> Any:
    """Describes a tensor of rows, or of one value per row, to the kernels."""
    if array is None:
        return record_type("Rows")()
    strides = array.stride()
    return record_type("Rows")(array.data_ptr(), array.shape[0], strides[0], strides[-1], array.itemsize == 8)


def key_words(dimension: int) -> int:
    """The 64-bit words in the sort key of a point."""
    return 1 if dimension <= 3 else 2


class Ordering:
    """Memory and launches for any set of up to `capacity` rows; the count is read on the device.

    `source` points to a PointSource record. After `sort`, the usable rows lead `rows` and their keys lead
    `keys`. Rows that share a cell keep their order. Keep the object for as long as its launches are replayed.
    """

    def __init__(self, source: Records, capacity: int, dimension: int, device: torch.device) -> None:
        self._source, self._capacity, self._columns = source, capacity, dimension + 1
        self._words = words = key_words(dimension)
        self._surveying = load("neighbors/survey.h", device, kDimension=dimension, kKeyWords=words)
        self._sorting = load("neighbors/sort.h", device, kDimension=dimension, kKeyWords=words)
        self._sample_count = constant("neighbors/grid.h", "kSamples")
        self._parts = min(-(-capacity // _ROWS_PER_SORT_PART), target_for(device).width())
        chunks = constant("neighbors/chunks.h", "kMostChunks")
        self.chunk_count = min(-(-capacity // constant("neighbors/chunks.h", "kLeastChunkSize")), chunks)

        self.survey = Records("Survey", device)
        self.keys = torch.empty(2 * capacity * words + 1, dtype=torch.int64, device=device)
        self.rows = torch.empty(2 * capacity, dtype=torch.int32, device=device)

        # The rest share one allocation, since each costs the host half as much as a launch.
        samples = 8 * self._columns * self._sample_count
        histograms = 4 * self._parts << constant("neighbors/sort.h", "kDigitBits")
        sizes = (16 * chunks * dimension, samples, samples, histograms, 4 * chunks, 4 * capacity)
        self._scratch = torch.empty(sum(sizes), dtype=torch.uint8, device=device)
        addresses = accumulate(sizes[:-1], initial=self._scratch.data_ptr())
        self._bounds, self._samples, self._sorted_samples, self._histograms, self._counts, self._listed = (
            addresses
        )

    @property
    def spare_keys(self) -> torch.Tensor:
        """The half of `keys` that is free once the sort is done."""
        return self.keys[self._capacity * self._words :]

    @classmethod
    def of(cls, points: torch.Tensor, dimension: int) -> "Ordering":
        """Queue the survey and the sort of the rows of `points`, by their first `dimension` columns."""
        source = Records("PointSource", points.device)
        source.write(record("PointSource", points=rows_record(points)))
        ordering = cls(source, points.shape[0], dimension, points.device)
        ordering.measure()
        ordering.sort()
        return ordering

    def measure(self) -> None:
        """Fill `survey`. Its cell size tells the points apart, and may be replaced before `sort`."""
        kernels, source, survey = self._surveying, self._source, self.survey
        sample_blocks = self._sample_count // _SAMPLES_PER_BLOCK
        kernels.count_rows.on_blocks(self.chunk_count, source, self._counts, self._bounds)
        kernels.list_rows.on_blocks(self.chunk_count, source, self._counts, self._listed, survey)
        kernels.draw_samples.on_blocks(sample_blocks, source, self._listed, survey, self._samples)
        kernels.sort_samples.on_blocks(
            self._sample_count, survey, self._samples, self._sorted_samples, items=self._columns
        )
        kernels.summarize(1, source, self._bounds, self._sorted_samples, survey)

    def sort(self) -> None:
        space = record(
            "SortSpace",
            keys=self.keys,
            rows=self.rows,
            capacity=self._capacity,
            histograms=self._histograms,
            parts=self._parts,
        )
        self._sorting.make_keys(
            self._capacity, self._source, self._listed, self._sorted_samples, self.survey, space
        )
        passes = self._words * constant("neighbors/sort.h", "kPassesPerWord")
        for number in range(passes):  # spare passes return at once
            self._sorting.count_digits.on_blocks(self._parts, self.survey, space, number)
            self._sorting.move_by_digit.on_blocks(self._parts, self.survey, space, number)
