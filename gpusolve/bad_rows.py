"""The error that names an argument's first bad row."""

import numpy as np


def refuse_rows(name: str, wrong: np.ndarray, cause: str) -> None:
    """Raise a ValueError for the first row with a `wrong` entry, if there is one."""
    if wrong.any():
        raise ValueError(f"{name}[{np.argwhere(wrong)[0, 0]}] {cause}.")
