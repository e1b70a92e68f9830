"""Why a solve stopped."""

from enum import StrEnum


class Status(StrEnum):
    """Only `CONVERGED` is a success. Each member equals its lower-case name as a string."""

    CONVERGED = "converged"
    MAX_ITERATIONS = "max_iterations"
    NO_CORRESPONDENCES = "no_correspondences"
    DEGENERATE = "degenerate"
    AMBIGUOUS = "ambiguous"
    POOR_FIT = "poor_fit"
    NUMERICAL_FAILURE = "numerical_failure"
    MAX_TIME = "max_time"
    STOPPED = "stopped"
    DISCONNECTED = "disconnected"
