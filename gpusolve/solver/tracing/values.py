"""The stand-ins that a residual computes with: scalars, and NumPy object arrays of them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import torch

from gpusolve.solver.tracing import refusals, session
from gpusolve.solver.tracing.elementwise import ELEMENTWISE
from gpusolve.solver.tracing.graph import Node, as_node
from gpusolve.solver.tracing.session import refuse

# Filled by numpy_functions and torch_functions. Their functions take and return plain arrays.
NUMPY: dict[Any, Callable[..., Any]] = {}  # where NumPy's own code does not serve object arrays
TORCH: dict[str, Callable[..., Any]] = {}  # functions and methods by name; `torch_name` is the function alone

_NATIVE = {"add", "subtract", "multiply", "negative", "matmul", "vecdot", "matvec", "vecmat"}
_NUMBERS = (float, int, np.bool_, Real)


class Deferred:
    """A stand-in for a whole array of samples. It takes NumPy's calls, and must not be unrolled."""

    __slots__ = ()


def node_of(value: Any) -> Node:
    """The node of a traced scalar or of a number."""
    if type(value) is TracedScalar:
        if value.session is not session.current:
            raise refuse(refusals.LEAK)
        return value.node
    if isinstance(value, _NUMBERS):
        return as_node(value)
    if isinstance(value, np.ndarray | torch.Tensor) and value.ndim == 0:
        return node_of(plain(value)[()])
    raise TypeError(f"expected a real number, not {type(value).__name__}")


def plain(value: Any) -> Any:
    """Stand-ins and tensors as ordinary arrays, which NumPy does not hand back to us; also within lists."""
    if type(value) is TracedArray or type(value) is TracedScalar:
        return np.asarray(value)
    if isinstance(value, torch.Tensor):
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    if isinstance(value, list | tuple):
        items = [item if type(item) is TracedScalar else plain(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def traced(value: Any) -> Any:
    """The reverse of `plain`."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.ndarray.view(value, TracedArray) if value.ndim else value[()]
    return type(value)(map(traced, value)) if type(value) in (list, tuple) else value


def stand_in(nodes: Sequence[Any], shape: tuple[int, ...] | None = None) -> Any:
    """A traced vector, or a value of this shape."""
    scalars = [TracedScalar(node if type(node) is Node else as_node(node)) for node in nodes]
    array = np.fromiter(scalars, object, len(scalars))
    return traced(array if shape is None else array.reshape(shape))


@cache
def elementwise(name: str, arity: int) -> np.ufunc:
    function = ELEMENTWISE[name]
    return np.frompyfunc(
        lambda *values: TracedScalar(function(*map(node_of, values))), arity, 1, identity=None
    )


def on_objects(function: Any) -> Callable[..., Any]:
    """A NumPy function without its dispatch, which a list of traced scalars would send back to us."""
    return NUMPY.get(function) or getattr(function, "_implementation", function)


def _call(name: str, function: Callable[..., Any] | None, /, *arguments: Any, **keywords: Any) -> Any:
    if function is None:
        raise refuse(refusals.unsupported(name))
    try:
        return traced(function(*map(plain, arguments), **{key: plain(v) for key, v in keywords.items()}))
    except refusals.TraceError as error:
        if session.current and str(error).endswith(refusals.BRANCH):  # the library's branch, not the user's
            session.current.refusal = None
            raise refuse(refusals.unsupported(name)) from None
        raise
    except (TypeError, AttributeError) as error:
        raise refuse(f"{refusals.unsupported(f'This use of {name}')}\n({error})") from error


class StandIn:
    """Where NumPy and torch hand over a call that has a traced argument."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__
        if name not in _NATIVE:
            if name not in ELEMENTWISE:
                raise refuse(refusals.unsupported(name))
            ufunc = elementwise(name, ufunc.nin)
        if not keywords:
            return traced(getattr(ufunc, method)(*map(plain, inputs)))
        keywords.pop("dtype", None)
        if any(target.dtype != object for target in keywords.get("out", ())):
            raise refuse(refusals.STORE)
        return _call(name, getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _call(
            f"{function.__module__}.{function.__name__}", on_objects(function), *arguments, **keywords
        )

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = function.__name__.removeprefix("special_")
        if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
            raise refuse(refusals.STORE)
        if name == "__getitem__":
            raise refuse(refusals.INDEX)
        own = TORCH.get(f"torch_{name}") or TORCH.get(name.removeprefix("linalg_").strip("_"))
        given = {key: value for key, value in (keywords or {}).items() if value is not None}
        return _call(f"torch.{name}", own, *arguments, **given)

    def __getattr__(self, name: str) -> Any:
        if name in TORCH:
            return partial(_call, f".{name}()", TORCH[name], self)
        if type(self) is TracedScalar and not name.startswith("_") and hasattr(np.ndarray, name):
            return getattr(np.ndarray.view(np.asarray(self), TracedArray), name)
        raise AttributeError(refusals.unsupported(f".{name}"))

    def __bool__(self) -> NoReturn:
        raise refuse(refusals.BRANCH)

    def __float__(self) -> NoReturn:
        raise refuse(refusals.NUMBER)

    def __index__(self) -> NoReturn:
        raise refuse(refusals.INDEX)

    def __format__(self, specification: str) -> str:
        return repr(self)

    __int__ = __trunc__ = __index__
    __complex__ = __float__


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = ELEMENTWISE[name]

    def operate(self: "TracedScalar", other: Any) -> Any:
        a, b = (other, self) if reflected else (self, other)
        if type(other) is TracedScalar or isinstance(other, _NUMBERS):
            return TracedScalar(function(node_of(a), node_of(b)))
        return traced(elementwise(name, 2)(plain(a), plain(b)))

    return operate


def _unary(name: str) -> Callable[..., Any]:
    return lambda self: TracedScalar(ELEMENTWISE[name](node_of(self)))


class TracedScalar(StandIn):
    __slots__ = ("node", "session")

    def __init__(self, node: Node) -> None:
        self.node, self.session = node, session.current

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __xor__ = __rxor__ = _operator("logical_xor")
    __neg__, __pos__, __abs__ = _unary("negative"), _unary("positive"), _unary("absolute")
    __invert__, __floor__, __ceil__ = _unary("logical_not"), _unary("floor"), _unary("ceil")
    __hash__ = StandIn.__index__

    real = property(lambda self: self)  # from 2.5, NumPy asks each object in an array for it

    def __round__(self, decimals: int = 0) -> Any:
        return TORCH["round"](self, decimals)

    def __getitem__(self, index: Any) -> Any:
        return traced(np.asarray(self)[index])

    def __iter__(self) -> NoReturn:
        raise TypeError("a scalar cannot be unpacked or iterated over")

    def __deepcopy__(self, memo: Any) -> "TracedScalar":
        return self

    def __repr__(self) -> str:
        return "<traced>"


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: _call(
        f".{name}()", TORCH.get(name), self, *arguments, **keywords
    )


class TracedArray(StandIn, np.ndarray):
    """Indexing, views and in-place operators are NumPy's own."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, StandIn):  # a mask
            if np.ndim(value) or index.shape != self.shape:
                raise refuse(refusals.INDEX)
            index, value = ..., np.where(index, value, self)
        np.asarray(self)[plain(index)] = value if type(value) is TracedScalar else traced(plain(value))

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


# NumPy's methods that fail on objects or lack torch's keywords; and those that mean something else in torch,
# which TORCH leaves out so that they are refused.
_REPLACED = "sum mean prod cumsum max min any all clip round squeeze transpose view astype item dot trace"
_AMBIGUOUS = "repeat std var"
for _name in f"{_REPLACED} {_AMBIGUOUS}".split():
    setattr(TracedArray, _name, _method(_name))
