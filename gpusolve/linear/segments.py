"""Terms grouped by a key, for the ordered sums of `csrc/linear/segments.h`."""

from typing import Any, NamedTuple

import torch

from gpusolve.runtime import Kernel, record, target_for

# A GPU thread waits out the memory's latency for each term, so it gets few while there are threads to spare.
_GPU_CHUNKS, _LEAST_SHIFT, _MOST_SHIFT = 1 << 17, 3, 10
# Long segments each run through all of a large Jacobian. A CPU takes short chunks of them in turn, in the
# order of their first terms, and so finds the rows in its cache.
_LEAST_TERMS_TO_INTERLEAVE, _INTERLEAVED_SHIFT = 1 << 19, 6
_LEAST_KEYS_TO_NARROW = 1 << 18
_TERMS_PER_ELEMENT = 8  # that take as long as an element of a usual kernel


class Segments(NamedTuple):
    """Segment i has the terms `terms[starts[i]:starts[i + 1]]`."""

    starts: torch.Tensor
    terms: torch.Tensor

    @property
    def size(self) -> int:
        return self.starts.numel() - 1

    def record(self, width: int) -> Any:
        """The record for sums of up to `width` values in each segment."""
        terms, shift, order = self.terms.numel(), _MOST_SHIFT, None
        if target_for(self.terms.device).is_asynchronous:
            shift = min(max((terms // _GPU_CHUNKS).bit_length() - 1, _LEAST_SHIFT), _MOST_SHIFT)
        elif terms >= max(_LEAST_TERMS_TO_INTERLEAVE, self.size << (_INTERLEAVED_SHIFT + 1)):
            shift = _INTERLEAVED_SHIFT
            order = self.terms[:: 1 << shift].argsort(stable=True)
        chunks = -(-terms >> shift)
        partials = self.starts.new_empty(chunks * width, dtype=torch.float64)
        members = {"count": self.size, "chunks": chunks, "shift": shift, "order": order, "partials": partials}
        return record("Segments", **members, **self._asdict())


def by_node(nodes: torch.Tensor, count: int) -> Segments:
    """The positions in `nodes` of each number below `count`."""
    ordered, positions = nodes.sort(stable=True)
    numbers = torch.arange(count + 1, dtype=nodes.dtype, device=nodes.device)
    return Segments(torch.searchsorted(ordered, numbers), positions)


def by_key(keys: torch.Tensor, none: int) -> tuple[torch.Tensor, Segments]:
    """The distinct keys, ascending, and the positions of each. The highest is `none`, and is left out."""
    if none <= torch.iinfo(torch.int32).max and keys.numel() > _LEAST_KEYS_TO_NARROW:
        keys = keys.int()
    keys, positions = keys.sort(stable=True)
    distinct = keys.unique_consecutive().clone()  # the result holds on to as much memory as the input
    return distinct[:-1].long(), Segments(torch.searchsorted(keys, distinct), positions)


def launch_sums(kernel: Kernel, segments: Any, shares: int, *arguments: Any) -> None:
    """Both passes of a kernel whose last arguments are a Segments or Pattern record, and the pass."""
    inner = getattr(segments, "pairs", segments)
    terms = min((inner.chunks << inner.shift) // max(inner.count, 1), 1 << inner.shift)  # of a typical sum
    length = terms // _TERMS_PER_ELEMENT + 1
    kernel.on_long(inner.chunks * shares, length, *arguments, segments, True)
    kernel.on_long(inner.count * shares, length, *arguments, segments, False)
