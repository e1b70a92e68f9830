"""A pose's uncertainty and its weak directions, in words."""

import math

import numpy as np

from gpusolve.choices import MOTIONS

_ANGLES = MOTIONS[3:]
_NOTABLE = 0.2  # of the largest part of a direction; smaller parts are left to its numbers
_VISIBLE = 1e-3  # smaller parts are printed as zero


def describe_deviations(covariance: list[list[float | None]], motions: tuple[str, ...]) -> str:
    """Lengths on one line and the rest on the next. None, as JSON holds it, is an infinite variance."""
    lengths, others = [], []
    for row, name in enumerate(motions):
        variance = covariance[row][row]
        deviation = math.inf if variance is None else math.sqrt(max(variance, 0))
        if name in _ANGLES:
            others.append(f"{name} {math.degrees(deviation):.3g} deg")
        elif name == "scale":
            others.append(f"{name} {100 * deviation:.3g}%")
        else:
            lengths.append(f"{name} {deviation:.3g}")
    return f"{', '.join(lengths)}\n{', '.join(others)}"


def describe_directions(directions: list[list[float]], motions: tuple[str, ...], source: np.ndarray) -> str:
    """Each by the motions that it mostly is, and then in numbers."""
    # A radian, or a change of scale, moves the points by about their distance from the centre.
    finite = source[np.isfinite(source).all(axis=1)]
    radius = np.median(np.linalg.norm(finite - np.median(finite, axis=0), axis=1))
    levers = np.array([1 if name in MOTIONS[:3] else radius for name in motions])
    lines = []
    for direction in directions:
        sizes = np.abs(direction) * levers
        words = [
            _motion(motions[part]) for part in np.argsort(-sizes) if sizes[part] >= _NOTABLE * sizes.max()
        ]
        parts = np.where(sizes >= _VISIBLE * sizes.max(), direction, 0)
        numbers = ", ".join(f"{name} {part:.3g}" for name, part in zip(motions, parts, strict=True))
        lines.append(f"{' + '.join(words)}  ({numbers})")
    return "\n".join(lines)


def _motion(name: str) -> str:
    if name in _ANGLES:
        return f"turning about {MOTIONS[_ANGLES.index(name)]}"
    return "scaling" if name == "scale" else f"sliding along {name}"
