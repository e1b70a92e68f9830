"""What calls on many scans tell their users: progress on the way, and lists of names in messages."""

from collections.abc import Callable, Sequence

Progress = Callable[[str, int, int], object]  # of a stage: its name, and how much of how much is done
MOST_LISTED = 8


def listed(names: Sequence[object]) -> str:
    """The first few names."""
    rest = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(str, names[:MOST_LISTED])) + rest
