"""Everything in a LAS file but its points."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from gpusolve.io.cloud_file import CloudFile, Layout, direction_fields
from gpusolve.io.las.grid import Grid
from gpusolve.io.las.header import WKT_BIT, Header
from gpusolve.io.las.projection import KEYS, WKT, crs_records, is_projection
from gpusolve.io.las.records import EXTRA_BYTES, Record, find


@dataclass(frozen=True, eq=False, kw_only=True)
class LasLayout(Layout):
    header: Header
    point_format: laspy.PointFormat
    grid: Grid
    centre: np.ndarray  # of the bounds
    vlrs: Sequence[Record] = ()
    padding: bytes = b""  # between the VLRs and the points
    evlrs: Sequence[Record] = ()
    waveforms: Iterable[bytes] = ()  # the pieces of the one EVLR that grows with the points
    crs: str | None = None  # what the records say

    def moved(self, pose: np.ndarray) -> "LasLayout":
        if pose.shape != (4, 4):  # the cloud was flattened, and LAS no longer holds it
            return self
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        if not np.isfinite(centre).all() or not (factor := float(np.linalg.norm(pose[0, :3]))):
            return self
        turned = direction_fields({each.name: np.empty(0, each.dtype) for each in self.extras}, 3)
        descriptors = self.descriptors()
        for name in descriptors.keys() & turned:
            descriptors[name] = without_range(descriptors[name])
        layout = self.describing(descriptors.values()) if turned and descriptors else self
        return replace(layout, grid=self.grid.moved(factor, self.centre, centre), centre=centre)

    def placed_in(self, target: CloudFile) -> "LasLayout":
        """The target's own records say more than a code does, so they are taken if this version allows."""
        theirs = target.layout
        if not isinstance(theirs, LasLayout) or theirs.crs != target.crs:
            return self
        records = list(filter(is_projection, [*theirs.vlrs, *theirs.evlrs]))
        is_wkt = bool(find(records, WKT))
        allowed = (is_wkt and self._minor >= 4) or (find(records, KEYS) and self.point_format.id < 6)
        only_in_keys = not is_wkt and "LOCAL_CS" in (target.crs or "")
        return self._with_projection(records, target.crs) if allowed or only_in_keys else self

    def with_crs(self, crs: str | None) -> "LasLayout":
        if crs == self.crs:
            return self
        return self._with_projection(crs_records(crs, as_keys=self._minor < 4) if crs else [], crs)

    @property
    def extras(self) -> list[laspy.DimensionInfo]:
        return list(self.point_format.extra_dimensions)

    def descriptors(self) -> dict[str, ExtraBytesStruct]:
        """A copy of what the file says of each of its extra fields."""
        parsed = ExtraBytesVlr()
        if any(each.name != "ExtraBytes" for each in self.extras):  # laspy's name for those it cannot name
            parsed.parse_record_data(find(self.vlrs, EXTRA_BYTES))
        return {each.format_name(): each for each in parsed.extra_bytes_structs}

    def describing(self, descriptors: Iterable[ExtraBytesStruct]) -> "LasLayout":
        vlrs = list(self.vlrs)
        index = next((index for index, each in enumerate(vlrs) if each.kind == EXTRA_BYTES), len(vlrs))
        record = vlrs[index] if index < len(vlrs) else Record(*EXTRA_BYTES, b"Extra bytes", b"")
        data = b"".join(map(bytes, descriptors))
        vlrs[index : index + 1] = [record._replace(data=data)] if data else []
        return replace(self, vlrs=vlrs)

    @property
    def _minor(self) -> int:
        return self.header.number("minor")

    def _with_projection(self, records: list[Record], crs: str | None) -> "LasLayout":
        if records == list(filter(is_projection, [*self.vlrs, *self.evlrs])):
            return self
        encoding = self.header.number("encoding")
        if self._minor >= 4 and records:
            encoding = encoding | WKT_BIT if find(records, WKT) else encoding & ~WKT_BIT
        return replace(
            self,
            header=self.header.changed(encoding=encoding),
            vlrs=[*records, *(each for each in self.vlrs if not is_projection(each))],
            evlrs=[each for each in self.evlrs if not is_projection(each)],
            crs=crs,
        )


def without_range(descriptor: ExtraBytesStruct) -> ExtraBytesStruct:
    """A copy that states no least and greatest value."""
    copy = ExtraBytesStruct.from_buffer_copy(descriptor)
    if copy.data_type:
        copy.options &= ~(ExtraBytesStruct.MIN_BIT_MASK | ExtraBytesStruct.MAX_BIT_MASK)
    return copy
