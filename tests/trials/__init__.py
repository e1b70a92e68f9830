"""The seeded trials on which the verdict of `gs.register` is measured. None of it depends on the solver."""

from tests.trials.dealing import FAMILIES, KINDS, Trial, is_wrong, trial

__all__ = ["FAMILIES", "KINDS", "Trial", "is_wrong", "trial"]
