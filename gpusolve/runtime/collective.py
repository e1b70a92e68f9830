"""What every public call with the keyword `distributed` does first and last."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gpusolve.runtime.team import Team

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MAY_DIFFER = {"distributed", "device", "progress", "callback", "max_time"}


def _by_name(signature: inspect.Signature, *arguments: Any, **keywords: Any) -> dict[str, Any]:
    bound = signature.bind(*arguments, **keywords)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        else:
            named[f"the {type(value).__name__}" if name == "self" else name] = value
    return {name: value for name, value in named.items() if name not in _MAY_DIFFER}


def collective(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs the function inside its team, once all ranks are found to have passed the same arguments.

    The function itself reaches the others through `Team.of(distributed)`, which it need not enter.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        given: dict[str, Any] = keywords
        if given.get("distributed", False) is False:
            return function(*arguments, **keywords)
        with Team.of(given["distributed"], given.get("device")) as team:
            team.check_all_same(_by_name(signature, *arguments, **keywords))
            return function(*arguments, **keywords)

    return call
