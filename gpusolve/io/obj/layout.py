"""What an OBJ file holds beside its tables, and the columns that stand for it in a cloud."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from gpusolve.io.cloud_file import Columns, Layout
from gpusolve.io.mesh import CORNERS

KEYWORDS = ("v", "vt", "vn", "f")
POINT, TEXTURE, NORMAL, FACE, OTHER = range(5)  # the kinds of line
INDICES = (CORNERS, "texture_indices", "normal_indices")  # in the order of a corner's v/vt/vn
LABELS = {"object": "o", "group": "g", "material": "usemtl"}
COLOURS = ("red", "green", "blue", "alpha")
TEXTURE_AXES = ("u", "v", "w")


@dataclass(frozen=True, eq=False)
class ObjLayout(Layout):
    kinds: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))  # of each line
    statements: tuple[str, ...] = ()  # the lines of kind OTHER
    extras: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # after x y z; NaN where absent
    folder: Path | None = None  # from which the statements name other files

    def fields(self) -> Columns:
        """The weight, or the colours as bytes. Points without either have 1, or white."""
        if self.extras.shape[1] == 1:
            return {"w": np.nan_to_num(self.extras[:, 0], nan=1)}
        scale = 1 if (self.extras >= 2).any() else 255
        levels = np.rint(np.nan_to_num(self.extras * scale, nan=255).clip(0, 255)).astype(np.uint8)
        return dict(zip(COLOURS, np.ascontiguousarray(levels.T), strict=False))

    def labels(self) -> Columns:
        """For each face, the object, group and material that were last named above it."""
        faces_above = np.cumsum(self.kinds == FACE)[self.kinds == OTHER]
        words = [[*line.split(None, 1), ""] for line in self.statements]
        labels = {}
        for name, keyword in LABELS.items():
            if rows := [row for row, each in enumerate(words) if each[0] == keyword]:
                texts = np.array(["", *(_legible(words[row][1]) for row in rows)], StringDType())
                labels[name] = np.repeat(texts, np.diff([0, *faces_above[rows], (self.kinds == FACE).sum()]))
        return labels


def _legible(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
