"""The sources or the targets of a batch, checked but not yet prepared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.registration.cloud import Cloud
from gpusolve.registration.containers import is_flat, packed, relative, stacked, uniform_list, weights_of
from gpusolve.registration.points import Given, RawCloud, check_columns, check_weights, in_space
from gpusolve.registration.ragged import Listed, Ragged
from gpusolve.runtime import Array, as_tensor, home_of


def _first_places(*lists: Sequence[Any]) -> np.ndarray:
    """For each position, the first one at which all the lists hold the same objects."""
    count = len(lists[0])
    firsts: dict[Any, int] = {}
    keys = map(id, lists[0]) if len(lists) == 1 else zip(*(map(id, each) for each in lists), strict=True)
    return np.fromiter(map(firsts.setdefault, keys, range(count)), np.int64, count)


def _unchecked(name: str, value: Any) -> RawCloud:
    """An item of a list. Too few points are no fault here: they fail that item alone."""
    if isinstance(value, Cloud | RawCloud):
        return value.raw if isinstance(value, Cloud) else value
    points = as_tensor(value, name)
    points = points.reshape(0, 3) if points.shape == (0,) else points
    check_columns(tuple(points.shape), name)
    return RawCloud(in_space(points.detach()), is_planar=points.shape[1] == 2, given=Given.of(value, None))


@dataclass(frozen=True, eq=False)
class CloudList:
    """Item i is the cloud stored at `parts[i]`. A shared cloud is one item that stands for any number."""

    parts: np.ndarray
    points: Ragged
    is_planar: bool
    home: torch.device | None  # of the caller's tensors
    places: list[torch.device]  # the devices of the caller's tensors, or else of the Clouds
    is_shared: bool = False
    normals: Ragged | None = None
    weights: Ragged | None = None  # relative ones
    given_weights: Ragged | None = None
    raws: Sequence[RawCloud] = ()  # one for each part, unless the parts are plain arrays of one kind
    clouds: Sequence[Cloud | None] = ()  # likewise

    @classmethod
    def of(cls, name: str, value: Any, weights: Any = None) -> "CloudList":
        """`value` is a list of clouds, (B, N, 3), (points, offsets) or one cloud; `weights` has its form."""
        weights_name = f"{name.removesuffix('s')}_weights"
        if isinstance(value, list | tuple) and not isinstance(value, RawCloud):
            if not value:
                raise ValueError(f"{name} has no clouds.")
            if not is_flat(value[0]):
                if len(value) == 2 and is_flat(value[1]):
                    return cls._of_arrays(name, packed(name, *value), value[0])._weighted(
                        weights_name, weights
                    )
                return cls._of_list(name, value, weights)._weighted(weights_name, weights)
        if not isinstance(value, Cloud | RawCloud):
            batch = as_tensor(value, name)
            check_columns(tuple(batch.shape), name, may_be_batched=True)
            if batch.ndim == 3:
                if not len(batch):
                    raise ValueError(f"{name} has no clouds.")
                return cls._of_arrays(name, stacked(batch), value)._weighted(weights_name, weights)
        raw = (
            _unchecked(name, value) if isinstance(value, Cloud | RawCloud) else RawCloud.checked(name, value)
        )
        if weights is not None:
            weights = [as_tensor(weights, weights_name)]
            check_weights(weights[0], (len(raw.points),), name=weights_name)
        shared = replace(cls._of_objects(name, [value], [raw]), is_shared=True)
        return shared._weighted(weights_name, weights)

    @classmethod
    def _of_arrays(cls, name: str, points: Ragged, example: Array) -> "CloudList":
        home, is_planar = home_of(example), points.tensor(0).shape[1] == 2
        _check_rows(name, points.rows)
        return cls(np.arange(len(points.rows)), points, is_planar, home, [] if home is None else [home])

    @classmethod
    def _of_list(cls, name: str, values: Sequence[Any], weights: Any) -> "CloudList":
        parts = _first_places(values)
        if (points := uniform_list(values, 2)) is not None:
            check_columns(tuple(values[0].shape), f"{name}[0]")
            clouds = cls._of_arrays(name, points, values[0])
        else:
            raws = {i: _unchecked(f"{name}[{i}]", values[i]) for i in np.unique(parts).tolist()}
            clouds = cls._of_objects(name, values, [raws[i] for i in parts.tolist()])
        if weights is None:
            return replace(clouds, parts=parts)
        if isinstance(weights, list | tuple) and len(weights) == len(values):
            return replace(clouds, parts=_first_places(values, weights))
        return clouds

    @classmethod
    def _of_objects(cls, name: str, values: Sequence[Any], raws: Sequence[RawCloud]) -> "CloudList":
        kinds = {raw.is_planar: i for i, raw in reversed(list(enumerate(raws))) if len(raw.points)}
        if len(kinds) > 1:
            raise ValueError(f"{name}[{kinds[True]}] is a 2D cloud, but {name}[{kinds[False]}] is a 3D one.")
        clouds = [value if isinstance(value, Cloud) else None for value in values]
        homes = [value.home if isinstance(value, Cloud) else home_of(value) for value in values]
        places = {value.device for value in values if isinstance(value, torch.Tensor)}
        places = places or {cloud.device for cloud in clouds if cloud is not None}
        points, normals, weights = map(Listed.of, zip(*(raw[:3] for raw in raws), strict=True))
        _check_rows(name, points.rows)
        return cls(
            np.arange(len(raws)),
            points,
            True in kinds,
            next((home for home in homes if home is not None), None),
            list(places),
            normals=normals if normals.is_present().any() else None,
            weights=weights if weights.is_present().any() else None,
            raws=raws,
            clouds=clouds,
        )

    def _weighted(self, name: str, weights: Any) -> "CloudList":
        if weights is None:
            return self
        given = weights_of(name, weights, self.points.rows)
        scaled = relative(name, given)
        for i in np.flatnonzero(given.is_present()[: len(self.raws)]).tolist():
            if self.clouds[i] is not None or self.raws[i].weights is not None:
                raise ValueError(f"{name}[{i}] is for a Cloud, which takes its weights when it is made.")
        if self.weights is not None:
            own = (raw.weights for raw in self.raws)
            scaled = Listed.of([scaled.tensor(i) if each is None else each for i, each in enumerate(own)])
        return replace(self, weights=scaled, given_weights=given)

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def rows(self) -> np.ndarray:
        return self.points.rows[self.parts]

    def take(self, items: np.ndarray) -> "CloudList":
        return self if self.is_shared else replace(self, parts=self.parts[items])

    def cloud(self, item: int) -> Cloud | None:
        return self.clouds[self._part(item)] if self.clouds else None

    def raw(self, item: int) -> RawCloud:
        part = self._part(item)
        raw = self.raws[part] if self.raws else _unchecked("a cloud", self.points.tensor(part))
        if self.weights is None or self.given_weights is None or not self.given_weights.is_present()[part]:
            return raw
        given = Given.of(raw.given and raw.given.points, self.given_weights.tensor(part))
        return raw._replace(weights=self.weights.tensor(part), given=given)

    def _part(self, item: int) -> int:
        return 0 if self.is_shared else int(self.parts[item])


def _check_rows(name: str, rows: np.ndarray) -> None:
    if rows.max() > MOST_ROWS:
        raise ValueError(f"{name}[{rows.argmax()}] has {rows.max()} points, but at most {MOST_ROWS} fit.")
