"""Place recognition: which scans probably overlap, with no poses and without trying all pairs."""

import numpy as np
import torch

from gpusolve.runtime import constant, load, on_device

_HEADER = "registration/many/likeness.h"
_PAIRS_PER_SCAN, _TALLY_BITS = (constant(_HEADER, name) for name in ("kPairsPerScan", "kTallyBits"))
_WORDS_IN_FRAME = 4
_SCANS_AT_ONCE = 128


def alike_scans(
    surfaces: np.ndarray, summaries: np.ndarray, dtype: torch.dtype, device: torch.device, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each scan's `min(count, n - 1)` likeliest partners, the best first, and their scores.

    Pairs of surfels from all the scans are sorted by their shape. Each is matched with its neighbours in that
    order, so a common shape must match more closely than a rare one, and the work is the same for both. A
    match implies a pose, and a partner's score is the most matches that agree on one. An empty scan scores 0.
    """
    total, count = len(surfaces), min(count, len(surfaces) - 1)
    kernels = load(_HEADER, device, Real=dtype, kDimension=3)
    spreads = summaries["survey"]["spread"][summaries["count"] > 1]
    unit = float(np.median(spreads)) if spreads.any() else 1.0

    keys = torch.empty(total * _PAIRS_PER_SCAN, dtype=torch.int64, device=device)
    frames = torch.empty((len(keys), _WORDS_IN_FRAME), dtype=torch.int32, device=device)
    kernels.draw_pairs(1, on_device(surfaces, device), 1 / unit, keys, frames, items=total)
    order = keys.argsort(stable=True)
    frames = frames.index_select(0, order)
    ranks = keys.scatter_(0, order, torch.arange(len(order), device=device)).view(total, -1)

    at_once, scans = min(total, _SCANS_AT_ONCE), torch.arange(total, device=device)
    tallies = torch.empty(at_once << _TALLY_BITS, dtype=torch.int32, device=device)
    best = []
    for first in range(0, total, at_once):
        rows = ranks[first : first + at_once]
        costs = torch.empty((len(rows), total), dtype=torch.int32, device=device)
        kernels.count_votes(1, frames, total, rows, tallies, costs, items=len(rows))
        costs.diagonal(first).fill_(1)
        best.append((costs.long() * total + scans).topk(count, largest=False).values)  # so none tie
    lowest, partners = np.divmod(torch.cat(best).cpu().numpy(), total)
    return partners, (-lowest).astype(float)
