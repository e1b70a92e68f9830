"""Noisy curves whose true parameters vary by item, each kind with one shared guess."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch


def decay(library: ModuleType) -> Callable[..., Any]:
    return lambda x, a, b, c: a * library.exp(-b * x) + c


def spot(library: ModuleType) -> Callable[..., Any]:
    def model(pixels: Any, height: Any, x: Any, y: Any, width: Any, floor: Any) -> Any:
        return height * library.exp(-((pixels[0] - x) ** 2 + (pixels[1] - y) ** 2) / (2 * width**2)) + floor

    return model


def peaks(library: ModuleType) -> Callable[..., Any]:
    def model(x: Any, *p: Any) -> Any:
        return sum(p[k] * library.exp(-0.5 * ((x - p[k + 1]) / p[k + 2]) ** 2) for k in range(0, 12, 3))

    return model


class Curves(NamedTuple):
    name: str
    written_in: Callable[[ModuleType], Callable[..., Any]]  # NumPy, torch or jax.numpy
    x: np.ndarray
    ranges: list[tuple[float, float]]  # of the true parameters
    start: list[float]
    noise: float

    def draw(self, count: int, device: str) -> torch.Tensor:
        """The (count, samples) observations, in FP64."""
        options = {
            "dtype": torch.float64,
            "device": device,
            "generator": torch.Generator(device).manual_seed(0),
        }
        truth = [low + (high - low) * torch.rand(count, 1, **options) for low, high in self.ranges]
        y = self.written_in(torch)(torch.as_tensor(self.x, device=device), *truth)
        return y.add_(torch.randn(y.shape, **options), alpha=self.noise)


DECAY = Curves("a*exp(-b*x)+c", decay, np.linspace(0, 4, 64), [(1, 3), (0.5, 2), (0, 1)], [1, 1, 0], 0.02)
SPOT = Curves(
    "a 2D Gaussian spot",
    spot,
    np.indices((11, 11), float).reshape(2, -1),
    [(50, 200), (4, 6), (4, 6), (1, 2), (5, 20)],
    [100, 5, 5, 1.5, 10],
    3,
)
PEAKS = Curves(
    "four peaks",
    peaks,
    np.linspace(0, 10, 256),
    [each for centre in (2, 4, 6, 8) for each in ((0.5, 2), (centre - 0.3, centre + 0.3), (0.25, 0.5))],
    [each for centre in (2, 4, 6, 8) for each in (1, centre, 0.4)],
    0.02,
)
