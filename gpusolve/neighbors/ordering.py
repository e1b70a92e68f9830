"""Surveys a point set, and sorts its rows so that neighbours in space are neighbours in the list."""

from typing import Any, NamedTuple

import torch

from gpusolve.neighbors.arena import Arena, Sizes
from gpusolve.runtime import Records, constant, load, record, record_type, size_of, target_for

MOST_ROWS = 2**28 - 1  # a leaf's position and size share 31 bits
_SAMPLES_PER_BLOCK = 4
_MOST_ITEMS_TO_SHARE_SAMPLES = 16  # more keep a GPU busy with a block each


def rows_record(array: torch.Tensor | None) -> Any:
    """Describes a tensor of rows, or of one value per row, to the kernels."""
    if array is None:
        return record_type("Rows")()
    strides = array.stride()
    return record_type("Rows")(array.data_ptr(), array.shape[0], strides[0], strides[-1], array.itemsize == 8)


def key_words(dimension: int) -> int:
    """The 64-bit words in the sort key of a point."""
    return 1 if dimension <= 3 else 2


def most_chunks(capacity: Sizes) -> Sizes:
    """A bound on the chunks of chunks.h in up to `capacity` rows."""
    return capacity // constant("neighbors/chunks.h", "kLeastChunkSize") + 1


def ordering_sizes(capacity: Sizes, dimension: int) -> dict[str, Sizes]:
    """The bytes in an OrderingJob's arrays, but for its survey."""
    samples = 8 * (dimension + 1) * constant("neighbors/grid.h", "kSamples")
    parts = capacity // constant("neighbors/sort.h", "kRowsPerPart") + 1
    return {
        "counts": 4 * most_chunks(capacity),
        "bounds": 16 * dimension * most_chunks(capacity),
        "listed": 4 * capacity,
        "samples": samples,
        "sorted_samples": samples,
        "keys": 16 * key_words(dimension) * capacity + 8,
        "rows": 8 * capacity,
        "histograms": 4 * parts << constant("neighbors/sort.h", "kDigitBits"),
    }


class OrderingLaunches:
    """The launches for `items` OrderingJobs, `stride` bytes apart, of about `rows` rows each.

    After `sort`, a job's usable rows lead its `rows`, and their keys lead its `keys`. Rows that share a cell
    keep their order. The results do not depend on `items` or on `rows`.
    """

    def __init__(
        self, jobs: Records, stride: int, items: int, rows: int, dimension: int, device: torch.device
    ) -> None:
        self._jobs = record("OrderingJobs", first=jobs, stride=stride)
        self._items, self._rows, self._columns = items, rows, dimension + 1
        self._words = words = key_words(dimension)
        self._surveying = load("neighbors/survey.h", device, kDimension=dimension, kKeyWords=words)
        self._sorting = load("neighbors/sort.h", device, kDimension=dimension, kKeyWords=words)
        width = -(-target_for(device).width() // items)
        self._parts = min(-(-rows // constant("neighbors/sort.h", "kRowsPerPart")), width)
        chunks = -(-rows // constant("neighbors/chunks.h", "kLeastChunkSize"))
        self.chunk_count = min(chunks, constant("neighbors/chunks.h", "kMostChunks"))

    def measure(self) -> None:
        """Fill the surveys. A cell size tells the points apart, and may be replaced before `sort`."""
        kernels, jobs, items = self._surveying, self._jobs, self._items
        shares_samples = items <= _MOST_ITEMS_TO_SHARE_SAMPLES
        blocks = constant("neighbors/grid.h", "kSamples") // _SAMPLES_PER_BLOCK if shares_samples else 1
        kernels.count_rows.on_blocks(self.chunk_count, jobs, items=items)
        kernels.list_rows.on_blocks(self.chunk_count, jobs, items=items)
        kernels.draw_samples.on_blocks(blocks, jobs, items=items)
        kernels.sort_samples.on_blocks(blocks, jobs, items=items * self._columns)
        kernels.summarize(1, jobs, items=items)

    def sort(self) -> None:
        kernels, jobs, items, parts = self._sorting, self._jobs, self._items, self._parts
        kernels.make_keys(self._rows, jobs, items=items)
        passes = self._words * constant("neighbors/sort.h", "kPassesPerWord")
        for number in range(passes):  # spare passes return at once
            kernels.count_digits.on_blocks(parts, jobs, parts, number, items=items)
            kernels.move_by_digit.on_blocks(parts, jobs, parts, number, items=items)


class Ordering(NamedTuple):
    """The sorted keys and rows of one point set, each followed by as many spare ones."""

    keys: torch.Tensor
    rows: torch.Tensor

    @property
    def spare_keys(self) -> torch.Tensor:
        return self.keys[self.keys.shape[0] // 2 :]

    @classmethod
    def of(cls, points: torch.Tensor, dimension: int) -> "Ordering":
        """Queue the survey and the sort of the rows of `points`, by their first `dimension` columns."""
        count, device = points.shape[0], points.device
        sizes = ordering_sizes(count, dimension)
        keys = torch.empty(sizes.pop("keys") // 8, dtype=torch.int64, device=device)
        rows = torch.empty(sizes.pop("rows") // 4, dtype=torch.int32, device=device)
        scratch = Arena({**sizes, "survey": size_of("Survey")}, device)
        source = record("PointSource", points=rows_record(points))
        job = Records("OrderingJob", device)
        job.write(
            record("OrderingJob", source=source, keys=keys, rows=rows, capacity=count, **scratch.addresses)
        )
        launches = OrderingLaunches(job, 0, 1, count, dimension, device)
        launches.measure()
        launches.sort()
        return cls(keys, rows)
