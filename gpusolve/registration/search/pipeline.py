"""The memory and the launches of a search."""

from functools import partial
from typing import Any

import torch

from gpusolve.registration.search.consistency import HYPOTHESES, MATCHES, ConsistencyFilter
from gpusolve.runtime import Records, Replay, constant, load

_size = partial(constant, "registration/search/space.h")


class Pipeline:
    """Searches any two surfaces by one replay. `capacity` only tells the pool how heavy it is."""

    def __init__(self, capacity: int, dtype: torch.dtype, device: torch.device) -> None:
        spacing = load("registration/search/spacing.h", device, Real=dtype, kDimension=3)
        keypoints = load("registration/search/keypoints.h", device, Real=dtype, kDimension=3)
        matching = load("registration/search/matching.h", device)
        polish = load("registration/search/polish.h", device)
        consistency = ConsistencyFilter(device)
        self._input, self._report = Records("SearchInput", device), Records("SearchReport", device)
        space = torch.empty(_size("kSearchBytes"), dtype=torch.uint8, device=device)
        samples, anchors = _size("kMostSamples"), _size("kAnchors")

        def launch_all() -> None:
            spacing.draw_sample(samples, self._input, space, items=2)
            spacing.bound_runs(samples // _size("kRunLength"), space, items=2)
            spacing.set_least_flatness(1, space, items=2)
            spacing.count_cells.on_blocks(_size("kRungs"), self._input, space, items=2)
            spacing.choose_spacing(1, self._input, space)
            keypoints.pick_keypoints(1, self._input, space, items=2)
            keypoints.fit_keypoints.on_blocks(anchors, self._input, space, items=2)
            matching.measure_relief(1, space)
            matching.describe.on_blocks(anchors, space, items=2)
            matching.fill_slots.on_blocks(_size("kSlots"), space)
            matching.pack_buckets(_size("kKeys"), space)
            matching.vote.on_blocks(MATCHES, space, consistency.matches)
            consistency.launch()
            polish.prepare_contacts(1, space, items=2)
            polish.polish.on_blocks(HYPOTHESES, space, consistency.hypotheses)
            polish.list_distinct(1, space, consistency.hypotheses, self._report)

        self._replay = Replay(device, launch_all)

    def run(self, request: Any) -> Any:
        """From a SearchInput to its SearchReport."""
        self._input.write(request)
        self._replay()
        return self._report.read()
