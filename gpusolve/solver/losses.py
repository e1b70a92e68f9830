"""Robust losses. Each is a function rho of z = (residual / scale)^2, and costs scale^2 rho(z) / 2."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from gpusolve.choices import LOSSES, check_choice
from gpusolve.runtime import constant


@dataclass(frozen=True)
class Loss:
    """`scale` is the residual at which the loss bends; None takes it from the data."""

    scale: float | None = None

    name: ClassVar[str]
    tuning: ClassVar[float]  # the scale, in standard deviations, that is 95% efficient under normal noise

    def __post_init__(self) -> None:
        if self.scale is not None and not (isinstance(self.scale, Real) and 0 < self.scale < math.inf):
            raise ValueError(f"loss_scale must be a positive number, not {self.scale!r}.")

    @property
    def code(self) -> int:
        return constant("solver/losses.h", f"k{type(_BY_NAME[self.name]).__name__}")


class Linear(Loss):
    """z: plain least squares."""

    name, tuning = "linear", 1.0


class Huber(Loss):
    """z up to 1, then 2 sqrt(z) - 1. Convex; an outlier pulls with constant force."""

    name, tuning = "huber", 1.345


class SoftL1(Loss):
    """2 (sqrt(1 + z) - 1). A smooth Huber."""

    name, tuning = "soft_l1", 1.287


class Cauchy(Loss):
    """log(1 + z). An outlier's pull fades with its distance, yet a poor start still converges."""

    name, tuning = "cauchy", 2.385


class Arctan(Loss):
    """arctan(z). Bounded, so distant outliers have almost no pull."""

    name, tuning = "arctan", 2.571


class Tukey(Loss):
    """(1 - (1 - z)^3) / 3 up to 1, then constant. Outliers have no pull at all."""

    name, tuning = "tukey", 4.685


class GemanMcClure(Loss):
    """z / (1 + z). Bounded and smooth."""

    name, tuning = "geman_mcclure", 3.787


_BY_NAME = {kind.name: kind() for kind in Loss.__subclasses__()}


def as_loss(loss: Loss | str | None, scale: float | None) -> Loss:
    """The loss that an object, or a name and a scale, stand for. None is the linear loss."""
    if not isinstance(loss, Loss):
        loss = _BY_NAME[check_choice("loss", "linear" if loss is None else loss, LOSSES)]
    if scale is None:
        return loss
    if loss.scale is not None:
        raise ValueError(
            f"loss_scale is {scale!r}, but the loss {loss} already has a scale. Give one of them."
        )
    if isinstance(loss, Linear):
        raise ValueError("loss_scale has no effect on the linear loss. Also choose a loss, such as 'cauchy'.")
    return type(loss)(scale)
