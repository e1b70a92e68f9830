"""How parameter blocks become the nodes of a block-sparse Jacobian."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gpusolve.linear import Columns, Nodes, Rows, Structure
from gpusolve.runtime import Team
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.residuals import Residuals
from gpusolve.solver.problem.shares import Share

_WIDEST_NODE = 12  # a tile of any more columns does not fit in registers
_TILE_OVERHEAD = 16  # what a tile's indices cost, in entries


def eliminable(groups: Sequence[Parameters], kinds: Sequence[Residuals]) -> list[Parameters]:
    """The groups with the most blocks, all of one size, of which no residual block joins any two."""
    kinds_of: dict[Parameters, list[Residuals]] = {group: [] for group in groups}
    for kind in kinds:
        for group, _ in kind.uses:
            kinds_of[group].append(kind)
    by_size: dict[int, tuple[list[Parameters], set[Residuals]]] = {}
    for group in sorted(groups, key=lambda group: -group.free_count):
        chosen, taken = by_size.setdefault(group.manifold.tangent_size, ([], set()))
        own = set(kinds_of[group])
        if group.free_count and len(own) == len(kinds_of[group]) and taken.isdisjoint(own):
            chosen.append(group)
            taken |= own
    choices = (chosen for size, (chosen, _) in by_size.items() if size <= _WIDEST_NODE)
    return max(choices, key=lambda chosen: sum(group.free_count for group in chosen), default=[])


def _width(kept: set[Parameters], kinds: Sequence[Residuals]) -> int:
    """Narrower blocks are padded to the width, and wider ones split, so it is that which wastes least."""
    sizes = {group.manifold.tangent_size for group in kept}
    if len(sizes) == 1 and max(sizes) <= _WIDEST_NODE:
        return max(sizes)

    def work(width: int) -> int:
        slots = (
            sum(-(-g.manifold.tangent_size // width) for g, _ in kind.uses if g in kept) for kind in kinds
        )
        return sum(len(kind) * n**2 for kind, n in zip(kinds, slots, strict=True)) * (
            width**2 + _TILE_OVERHEAD
        )

    return min(range(1, _WIDEST_NODE + 1), key=work)


class Layout:
    """`columns` has the groups with free blocks. The analyses of `like` are reused if they hold here too."""

    def __init__(
        self,
        groups: Sequence[Parameters],
        kinds: Sequence[Residuals],
        eliminated: Sequence[Parameters],
        device: torch.device,
        like: "Layout | None",
        team: Team,
    ) -> None:
        free = [group for group in groups if group.free_count]
        kept_groups = set(free).difference(eliminated)
        widths = (
            _width(kept_groups, kinds),
            eliminated[0].manifold.tangent_size if eliminated else 1,
        )
        self.columns: dict[Parameters, Columns] = {}
        counts = [0, 0]
        for group in free:
            side = group not in kept_groups
            nodes_per_block = -(-group.manifold.tangent_size // widths[side])
            places = group.places.on(device) if group.places else None
            self.columns[group] = Columns(counts[side], nodes_per_block, side, places)
            counts[side] += group.free_count * nodes_per_block
        uses = [[(group, indices) for group, indices in kind.uses if group.free_count] for kind in kinds]
        self._links: list[Any] = [str(device), team.group, *counts]
        for kind, used in zip(kinds, uses, strict=True):
            self._links += [len(kind), len(used)]
            for group, indices in used:
                self._links += [self.columns[group][:3], group.places and group.places.tensor, indices.tensor]
        self._analyses: dict[Any, Any] = like._analyses if like and self._is_linked_as(like) else {}
        self._shares = [Share(kind, eliminated, team) for kind in kinds]
        rows = [
            Rows(len(own), own.size, [(self.columns[g], at.on(device)) for g, at in own.uses if g.free_count])
            for own in self.own_kinds()
        ]
        kept, rest = map(Nodes, counts, widths)
        self.structure = Structure(kept, rest, rows, device, self._analyses, team)

    def own_kinds(self) -> list[Residuals]:
        """The residual blocks that this rank evaluates."""
        return [share.residuals() for share in self._shares]

    def _is_linked_as(self, other: "Layout") -> bool:
        return len(self._links) == len(other._links) and all(map(np.array_equal, self._links, other._links))

    def is_padded(self) -> bool:
        return any(self.unknowns(group)[1] != group.manifold.tangent_size for group in self.columns)

    def unknowns(self, group: Parameters) -> tuple[int, int]:
        """The group's first unknown, among the kept or the eliminated ones, and its blocks' stride."""
        first_node, nodes_per_block, is_eliminated, _ = self.columns[group]
        width = (self.structure.eliminated if is_eliminated else self.structure.kept).width
        return first_node * width, nodes_per_block * width

    def among_all(self, group: Parameters) -> int:
        """The group's first unknown, where the eliminated ones follow the kept."""
        kept = self.structure.kept
        return self.unknowns(group)[0] + kept.number * kept.width * self.columns[group].is_eliminated

    def positions(self, group: Parameters) -> np.ndarray:
        """Among all unknowns, of each component of each free block."""
        firsts = self.among_all(group) + self.unknowns(group)[1] * np.arange(group.free_count)
        return firsts[:, None] + np.arange(group.manifold.tangent_size)
