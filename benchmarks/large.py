"""A pose graph and a bundle adjustment that take minutes on a CPU."""

from collections.abc import Iterator

from benchmarks import bundles, graphs
from benchmarks.harness import Row
from tests.bundles import bundle
from tests.graphs import sphere


def run(device: str) -> Iterator[Row]:
    yield graphs.generated("sphere", sphere(100_000), device)
    yield bundles.generated(bundle(1000, 1_000_000, 5_000_000), device)
