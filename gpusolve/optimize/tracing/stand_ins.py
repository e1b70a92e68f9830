"""The array that a vectorised function computes with. It records expressions, and holds no numbers."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch

from gpusolve.optimize.tracing import functions, rebinding, shapes
from gpusolve.optimize.tracing.arithmetic import apply
from gpusolve.optimize.tracing.capture import TOO_LARGE, Memory, Variable, check_unrollable, lift, refuse
from gpusolve.optimize.tracing.effects import LENDING
from gpusolve.optimize.tracing.expressions import MOST_UNROLLED, Expression, Kind
from gpusolve.optimize.tracing.indexing import assigned, element, indexed, is_basic
from gpusolve.optimize.tracing.products import matmul
from gpusolve.optimize.tracing.unrolling import unrolled
from gpusolve.solver.tracing import refusals, values
from gpusolve.solver.tracing.elementwise import ELEMENTWISE
from gpusolve.solver.tracing.torch_functions import KEYWORDS

_OUTSIDE = "This writes into an argument, or into a view of one. Write `a = a + b` for `a += b`."
_QUESTIONS = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}


def _call(
    table: Mapping[str, Any], name: str, original: Callable[..., Any], arguments: Any, keywords: Any
) -> Any:
    if keywords.get("inplace") or "out" in keywords:
        raise refuse(refusals.unsupported(f"{name} in place"))
    if name in table:
        try:
            result = table[name](*arguments, **{KEYWORDS.get(k, k): v for k, v in keywords.items()})
        except (TypeError, NotImplementedError):
            pass
        else:
            is_view = name in LENDING and arguments and isinstance(arguments[0], Variable)
            return LazyArray(result, arguments[0]._memory if is_view else None)
    if not functions.is_real(keywords.get("dtype") or float):  # unrolling would ignore it
        raise refuse(refusals.unsupported(f"{name} with this dtype"))
    return unrolled(original, arguments, keywords, LazyArray)


def _method(name: str, x: "LazyArray", *arguments: Any, **keywords: Any) -> Any:
    def original(x: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(x, name)(*arguments, **keywords)

    if name in ("max", "min") and "dim" in keywords:
        raise refuse(refusals.unsupported(f".{name}(dim=...), unlike a{name},"), lift(x))
    return _call(functions.METHODS, name, original, (x, *arguments), keywords)


class _Size(int):
    """NumPy's attribute, which can also be called as torch's method."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return torch.Size(self.shape) if dim is None else self.shape[dim]


class LazyArray(Variable):
    __slots__ = ()

    shape = property(lambda self: self._expression.shape)
    ndim = property(lambda self: len(self.shape))
    real = property(lambda self: self)
    T = property(lambda self: LazyArray(shapes.permute(self), self._memory))
    mT = property(lambda self: LazyArray(shapes.swapaxes(self, -1, -2), self._memory))

    @property
    def size(self) -> int:
        size = _Size(self._expression.size)
        size.shape = self.shape
        return size

    @property
    def dtype(self) -> Any:
        if self._expression.kind != Kind.REAL:
            raise refuse(refusals.unsupported(".dtype of integers"), self._expression)
        return torch.float64 if self._capture.survey.device else np.dtype(float)

    @property
    def device(self) -> Any:
        return self._capture.survey.device or "cpu"

    def numel(self) -> int:
        return self._expression.size

    def dim(self) -> int:
        return len(self.shape)

    def unbind(self, dim: int = 0) -> tuple["LazyArray", ...]:
        return tuple(LazyArray(shapes.moveaxis(self, dim, 0), self._memory))

    def __getattr__(self, name: str) -> Any:
        is_known = name in functions.METHODS or name in values.TORCH or callable(getattr(np.ndarray, name, 0))
        if is_known and not name.startswith("_"):
            return partial(_method, name, self)
        raise AttributeError(refusals.unsupported(f".{name}"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["LazyArray"]:
        x = lift(self)
        if len(self) > MOST_UNROLLED:
            raise refuse(TOO_LARGE, x)
        return (LazyArray(indexed(lift(self), at), self._memory) for at in range(x.shape[0]))

    def __getitem__(self, index: Any) -> "LazyArray":
        is_view = type(index) is int or is_basic(index) or torch.is_tensor(index)
        result = LazyArray(indexed(lift(self), index), self._memory if is_view else None)
        result._origin = self, index
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        new = lift(value)
        # In `x[i] += y`, the write to the view is the only one that x has missed.
        is_own_view = type(value) is LazyArray and value._origin[0] is self and value._origin[1] is index
        is_own_view = is_own_view and value._memory is self._memory
        self._write(assigned(self._expression if is_own_view else lift(self), index, new))

    def _write(self, new: Expression) -> "LazyArray":
        old, memory = self._expression, self._memory
        if memory.is_locked:
            raise refuse(_OUTSIDE, old, new)
        if new.shape != old.shape or new.kind != old.kind:
            raise ValueError("the result of an operation in place has another shape or type")
        memory.writes += 1
        self._expression, self._writes = new, memory.writes
        return self

    def _update(self, new: Expression) -> "LazyArray":
        """An operator in place. NumPy's scalars are immutable, and torch's are not."""
        if self.shape:
            return self._write(new)
        if new.shape or not self._capture.survey.uses_torch:
            return LazyArray(new)
        result = LazyArray(self._expression, self._memory)  # it could be either, so the old one is retired
        result._origin = self._origin
        return result._write(new)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        x = lift(self)
        if dtype not in (None, object) or x.kind != Kind.REAL:
            raise refuse(refusals.NUMBER, x)
        if x.shape:
            check_unrollable(x)
        array = np.fromiter((LazyArray(element(x, at)) for at in range(x.size)), object, x.size)
        if not copy and x.shape:  # NumPy would share the memory
            array.flags.writeable, self._memory.is_locked = False, True
        return array.reshape(x.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        references, name = sys.getrefcount(inputs[0]), ufunc.__name__
        if method == "__call__" and (name in ELEMENTWISE or name == "matmul"):
            operation = matmul if name == "matmul" else partial(apply, name)
            if not keywords:
                return LazyArray(operation(*inputs))
            if list(keywords) == ["out"] and type(keywords["out"][0]) is LazyArray:
                return keywords["out"][0]._write(operation(*inputs))
            if "out" in keywords:
                return LazyArray(rebinding.updated(operation, inputs, references, sys._getframe(1)))
        table = {"reduce": functions.REDUCE, "outer": functions.OUTER}.get(method, {})
        return _call(table, name, getattr(ufunc, method), inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in _QUESTIONS and len(arguments) == 1 and not keywords:
            return getattr(self, _QUESTIONS[function])
        is_plain = function.__module__ == "numpy" or function is np.linalg.norm
        return _call(functions.NUMPY if is_plain else {}, function.__name__, function, arguments, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        references, name = sys.getrefcount(arguments[0]) if arguments else 0, function.__name__
        keywords = {key: value for key, value in (keywords or {}).items() if value is not None}
        if name in rebinding.TORCH_UPDATES:
            operation = functions.TORCH[rebinding.TORCH_UPDATES[name]]
            return LazyArray(rebinding.updated(operation, arguments, references, sys._getframe(1)))
        if name.endswith("_") and not name.endswith("__"):
            raise refuse(refusals.STORE)
        is_method = function is getattr(torch.Tensor, name, None)
        name = name.removeprefix("special_").removeprefix("linalg_").strip("_")
        table = functions.METHODS if is_method and name == "where" else functions.TORCH
        if name in ("max", "min") and len(arguments) == 2 and not isinstance(arguments[1], int):
            name += "imum"
        return _call(table, name, function, arguments, keywords)

    def __bool__(self) -> NoReturn:
        raise refuse(refusals.BRANCH, self._expression)

    def __float__(self) -> NoReturn:
        raise refuse(refusals.NUMBER, self._expression)

    def __index__(self) -> NoReturn:
        raise refuse(refusals.INDEX, self._expression)

    __int__ = __hash__ = __index__
    __complex__ = __float__

    def __copy__(self, memo: Any = None) -> "LazyArray":
        return LazyArray(lift(self), Memory())

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


def _define_operators() -> None:
    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(LazyArray, f"__{name}__", method)

    def operations(names: str) -> Iterator[tuple[str, Callable[..., Expression]]]:
        for symbol, own in (word.split(":") for word in names.split()):
            yield symbol, matmul if own == "matmul" else partial(apply, own)

    arithmetic = (
        "add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder pow:power "
        "matmul:matmul and:bitwise_and or:bitwise_or xor:bitwise_xor"
    )
    for symbol, operation in operations(arithmetic):
        define(symbol, lambda a, b, f=operation: LazyArray(f(a, b)))
        define(f"r{symbol}", lambda a, b, f=operation: LazyArray(f(b, a)))
        define(f"i{symbol}", lambda a, b, f=operation: a._update(f(a, b)))
    for symbol, operation in operations(
        "lt:less le:less_equal gt:greater ge:greater_equal eq:equal ne:not_equal"
    ):
        define(symbol, lambda a, b, f=operation: LazyArray(f(a, b)))
    for symbol, operation in operations("neg:negative pos:positive abs:absolute invert:invert"):
        define(symbol, lambda a, f=operation: LazyArray(f(a)))


_define_operators()
