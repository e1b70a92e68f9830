"""The sparsity of a Jacobian, and of its normal equations. `csrc/linear/jacobian.h` defines the terms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from gpusolve.linear.segments import Segments, by_key, by_node
from gpusolve.runtime import Team, check_fits, load, record

T = TypeVar("T")
_BYTES_PER_PAIR = 56  # while they are sorted


class Columns(NamedTuple):
    """The nodes of one array of parameter blocks."""

    first_node: int
    nodes_per_block: int
    is_eliminated: bool
    places: torch.Tensor | None  # the number of each block among the free ones, or -1; None if all are free


class Rows(NamedTuple):
    """Residual blocks of one shape, and for each of their arguments the parameter block that each takes."""

    blocks: int
    size: int
    arguments: Sequence[tuple[Columns, torch.Tensor]]


class Nodes(NamedTuple):
    number: int
    width: int


class Pattern(NamedTuple):
    """The tiles of a matrix, and the pairs of uses that add to each."""

    keys: torch.Tensor  # row * nodes + column
    pairs: Segments


class Structure:
    """`analyses` keeps what depends only on which nodes each residual block uses, and may be shared.

    `rows` are this rank's of the team. Patterns and totals cover those of all ranks.
    """

    def __init__(
        self,
        kept: Nodes,
        eliminated: Nodes,
        rows: Sequence[Rows],
        device: torch.device,
        analyses: dict[Any, Any],
        team: Team,
    ) -> None:
        self.kept, self.eliminated, self.device, self._analyses = kept, eliminated, device, analyses
        self.team, self._kernels = team, load("linear/structure.h", device)
        self.kinds: list[Any] = []
        self.uses = self.rows = self.jacobian_rows = eliminated_uses = 0
        for blocks, size, arguments in rows:
            slots = sum(columns.nodes_per_block for columns, _ in arguments if not columns.is_eliminated)
            has_partners = any(columns.is_eliminated for columns, _ in arguments)
            firsts = (self.uses, eliminated_uses if has_partners else -1, self.rows, self.jacobian_rows)
            self.kinds.append(record("Kind", count=blocks, size=size, slots=slots))
            kind = self.kinds[-1]
            kind.first_use, kind.first_eliminated_use, kind.first_row, kind.first_jacobian_row = firsts
            self.uses += blocks * slots
            self.rows += blocks * size
            self.jacobian_rows += blocks * slots * size
            eliminated_uses += blocks * has_partners
        if max(self.rows, self.jacobian_rows) >= 2**31:
            raise ValueError("The Jacobian has over 2^31 rows of blocks. Split the problem.")
        self.total_uses, self.total_rows = team.total(self.uses), team.total(self.rows)

        def integers(*shape: int) -> torch.Tensor:
            return torch.empty(shape, dtype=torch.int32, device=device)

        self._nodes, self._partners = self.analysis(
            "nodes", lambda: self._numbered(rows, integers(self.uses), integers(eliminated_uses))
        )
        self._uses = integers(self.uses, 4)
        self.members = {
            "nodes": kept.number,
            "eliminated_nodes": eliminated.number,
            "uses": self._uses,
            "eliminated_uses": integers(eliminated_uses, 4),
            "node_of_use": self._nodes,
            "node_of_eliminated_use": self._partners,
        }
        self._record = record("Jacobian", **self.members)
        for kind in self.kinds:
            self._kernels.describe_uses(kind.count, self._record, kind)

    def analysis(self, name: object, compute: Callable[[], T]) -> T:
        if name not in self._analyses:
            self._analyses[name] = compute()
        return self._analyses[name]

    def _numbered(
        self, rows: Sequence[Rows], nodes: torch.Tensor, partners: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        for kind, (blocks, _, arguments) in zip(self.kinds, rows, strict=True):
            use = kind.first_use
            for (first_node, width, is_eliminated, places), indices in arguments:
                if is_eliminated:
                    to = (self.eliminated.number, partners[kind.first_eliminated_use :], 1)
                else:
                    to, use = (self.kept.number, nodes[use:], kind.slots), use + width
                numbers = 0 if places is None else places
                self._kernels.number_nodes(blocks, blocks, indices, numbers, first_node, width, *to)
        return nodes, partners

    def uses_by_node(self) -> Segments:
        return self.analysis("uses", lambda: by_node(self._nodes, self.kept.number))

    def uses_by_eliminated_node(self) -> Segments:
        return self.analysis("eliminated uses", lambda: by_node(self._partners, self.eliminated.number))

    def _cliques(self, is_reduced: bool) -> tuple[Any, torch.Tensor, int]:
        members = self._uses[:, 3].sort(stable=True)[1] if is_reduced else 0
        cliques = record("Cliques", uses=self.uses, is_by_partner=is_reduced, by_clique=members)
        ends = torch.empty(self.uses, dtype=torch.int64, device=self.device)
        self._kernels.count_pairs(self.uses, self._record, cliques, ends)
        ends.cumsum_(0)
        if is_reduced:
            return cliques, ends, int(ends[-1]) if self.uses else 0
        return cliques, ends, sum(kind.count * kind.slots * (kind.slots + 1) // 2 for kind in self.kinds)

    def reduced_pair_count(self) -> int:
        """The products that forming the Schur complement takes."""
        own = self.analysis("pairs", lambda: self.analysis("cliques", lambda: self._cliques(True))[2])
        return self.team.total(own)

    def pattern(self, *, is_whole: bool) -> Pattern:
        """The lower triangle of the Schur complement; or the whole matrix, without the elimination's fill."""
        return self.analysis(("pattern", is_whole), lambda: self._pattern(is_whole))

    def _pattern(self, is_whole: bool) -> Pattern:
        is_reduced, nodes = bool(self.eliminated.number) and not is_whole, self.kept.number
        cliques, ends, count = (is_reduced and self._analyses.pop("cliques", None)) or self._cliques(
            is_reduced
        )
        length = nodes + 1 + count * (1 + is_whole)
        advice = "Use linear_solver='schur_cg', which does not form it."
        check_fits(length * _BYTES_PER_PAIR, self.device, "Forming the matrix", advice)
        keys, pairs = ends.new_empty(length), ends.new_empty(length)
        self._kernels.list_pairs(max(self.uses, 1), self._record, cliques, ends, 1 + is_whole, keys, pairs)
        del cliques, ends
        keys, segments = by_key(keys, nodes**2)
        pattern = Pattern(keys, Segments(segments.starts, pairs.index_select(0, segments.terms)))
        return self._with_all_tiles(pattern) if self.team.is_distributed else pattern

    def _with_all_tiles(self, own: Pattern) -> Pattern:
        """Those that only other ranks add to have no pairs here."""
        keys = torch.cat(self.team.collect(own.keys.cpu())).to(self.device).unique()
        starts = own.pairs.starts[torch.searchsorted(own.keys, keys)]
        return Pattern(keys, Segments(torch.cat([starts, own.pairs.starts[-1:]]), own.pairs.terms))
