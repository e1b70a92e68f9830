"""Proposes poses between two surfaces, with no starting guess."""

from gpusolve.registration.search.proposals import Prepared, Proposals, propose

__all__ = ["Prepared", "Proposals", "propose"]
