"""The parts of a batch's results that are not rows of an array, gathered from the ranks."""

from typing import Any

import numpy as np
import torch

from gpusolve.registration.assembly import Note
from gpusolve.runtime import Team, as_array, to_home


def gather_notes(team: Team, notes: dict[int, Note]) -> dict[int, Note]:
    """Each rank's notes are under the numbers that its items have in the whole batch."""
    return {item: note for own in team.collect(notes) for item, note in own.items()}


def gather_ragged(team: Team, arrays: list[Any], home: torch.device | None) -> list[Any]:
    """An array for every item, from lists in which each rank has filled in those of its share."""
    own = np.fromiter((as_array(arrays[item], "residuals") for item in team.share(len(arrays))), object)
    return [to_home(torch.from_numpy(array), home) for array in team.gather(own, len(arrays))]
