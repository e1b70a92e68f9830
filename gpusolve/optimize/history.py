"""The cost of a single fit as it went."""

import numpy as np

from gpusolve.optimize.single import Fitted, Request, solve_one


def cost_history(request: Request, fitted: Fitted) -> np.ndarray:
    """The cost at the start and after each iteration; NaN where it was not seen, as in a second look.

    A traced fit is one kernel that shows no steps. It takes the same ones each time, so it is run again and
    stopped after 0, 1, 2, 4, ... of them.
    """
    last = fitted.solution.iterations
    costs = np.full(last + 1, np.nan)
    seen = fitted.costs[:last]
    costs[: len(seen)] = seen
    for limit in (1 << np.arange(last.bit_length() + 1)) // 2 if fitted.samples else ():
        if limit < last:
            settings = request.settings._replace(iterations=int(limit))
            costs[limit] = solve_one(request._replace(settings=settings, wants_arrays=False)).solution.cost
    costs[last] = fitted.solution.cost
    return costs
