"""Turns matches, nearly all of which may be wrong, into hypotheses."""

import torch

from gpusolve.runtime import Records, constant, load

MATCHES, HYPOTHESES, _COLUMNS = (
    constant("registration/search/matches.h", name) for name in ("kMatches", "kHypotheses", "kMatchColumns")
)


class ConsistencyFilter:
    """A column of `matches` is a point, its image, a unit quaternion w x y z, and a weight."""

    def __init__(self, device: torch.device) -> None:
        self.matches = torch.empty((_COLUMNS, MATCHES), dtype=torch.float32, device=device)
        self.hypotheses = Records("Hypothesis", device, HYPOTHESES)
        self._support = torch.empty(MATCHES, dtype=torch.float32, device=device)
        self._leaders = torch.empty(HYPOTHESES, dtype=torch.int32, device=device)
        self._kernels = load("registration/search/consistency.h", device)

    def launch(self) -> None:
        """Fill `hypotheses`, the best supported first."""
        self._kernels.sum_support.on_blocks(MATCHES, self.matches, self._support)
        self._kernels.pick_leaders(1, self.matches, self._support, self._leaders)
        self._kernels.average_groups.on_blocks(HYPOTHESES, self.matches, self._leaders, self.hypotheses)
