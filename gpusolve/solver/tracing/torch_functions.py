"""torch's functions and tensor methods, in terms of NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch

from gpusolve.solver.tracing import matrices, refusals
from gpusolve.solver.tracing.elementwise import ELEMENTWISE
from gpusolve.solver.tracing.matrices import apply, fold
from gpusolve.solver.tracing.numpy_functions import filled
from gpusolve.solver.tracing.session import refuse
from gpusolve.solver.tracing.values import TORCH, on_objects, traced

KEYWORDS = {"dim": "axis", "dims": "axis", "keepdim": "keepdims", "p": "ord", "diagonal": "k"}
_ELEMENTWISE_NAMES = (
    "abs:absolute neg:negative sub:subtract mul:multiply div:divide truediv:divide true_divide:divide "
    "pow:power mod:remainder floordiv:floor_divide sigmoid:expit sgn:sign asin:arcsin acos:arccos "
    "atan:arctan atan2:arctan2 asinh:arcsinh acosh:arccosh atanh:arctanh lt:less le:less_equal "
    "gt:greater ge:greater_equal eq:equal ne:not_equal and:logical_and or:logical_or xor:logical_xor"
)
_SHARED_NAMES = (
    "cumsum cumprod diff stack concatenate hstack vstack column_stack reshape ravel squeeze "
    "swapaxes moveaxis flip roll tile broadcast_to dot inner outer kron matmul einsum trace diag tril triu "
    "where clip round isclose zeros_like ones_like empty_like full_like atleast_1d "
    "cat:concatenate concat:concatenate mm:matmul mv:matmul bmm:matmul unsqueeze:expand_dims clamp:clip "
    "clone:copy t:transpose numel:size dim:ndim"
)


def _pairs(names: str) -> list[tuple[str, str]]:
    """From words of the form `torch:numpy`, or a name that both use."""
    return [(word.split(":")[0], word.split(":")[-1]) for word in names.split()]


def _with_torch_keywords(function: Any) -> Callable[..., Any]:
    def call(*arguments: Any, dtype: Any = None, **keywords: Any) -> Any:
        return function(*arguments, **{KEYWORDS.get(key, key): value for key, value in keywords.items()})

    return call


class _Extremes(NamedTuple):
    """What torch's max and min return along a dimension. An index cannot be traced."""

    values: Any
    indices: None = None


def _extreme(name: str, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, np.ndarray):  # torch.max(a, b)
        return apply(name, x, dim)
    return fold(name, x) if dim is None else _Extremes(traced(fold(name, x, dim, keepdim)))


def _extreme_method(name: str, x: Any, *arguments: Any, **keywords: Any) -> Any:
    if any(isinstance(argument, int) for argument in arguments):
        raise refuse("NumPy and torch return different things here. Name the axis: axis=... or dim=....")
    return (
        _extreme(name, x, *arguments, **keywords)
        if arguments or "dim" in keywords
        else fold(name, x, **keywords)
    )


def _reduction(function: Any) -> Callable[..., Any]:
    """torch's third argument is keepdim, where NumPy's is a dtype."""

    def call(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
        return function(x, axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=keepdims is True)

    return _with_torch_keywords(call)


def _logsumexp(x: Any, dim: int, keepdim: bool = False) -> Any:
    return fold("logaddexp", x, dim, keepdim)


def _expand(x: np.ndarray, *sizes: Any) -> np.ndarray:
    shape = [1 if size == -1 else size for size in np.ravel(sizes)]
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


def _sizes(sizes: tuple[Any, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


def _transpose(x: np.ndarray, *axes: Any) -> np.ndarray:
    return x.swapaxes(*axes) if len(axes) == 2 else x.transpose(*axes)


def _convert(x: Any, kind: Any = float, *_: Any, **keywords: Any) -> Any:
    kind = keywords.get("dtype", kind)
    if isinstance(kind, torch.dtype):
        kind = torch.empty(0, dtype=kind).numpy().dtype
    elif isinstance(kind, torch.device | np.ndarray) or str(kind).startswith(("cpu", "cuda")):
        kind = float
    if np.dtype(kind).kind == "b":
        return apply("not_equal", x, 0)
    return apply("trunc" if np.dtype(kind).kind in "iu" else "positive", x)


def _cross(a: Any, b: Any, dim: int | None = None) -> Any:
    return np.cross(a, b, axis=np.shape(a).index(3) if dim is None else dim)


def _normalize(x: Any, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Any:
    return x / apply("maximum", matrices.vector_norm(x, p, dim, True), eps)


def _item(x: Any) -> NoReturn:
    raise refuse(refusals.NUMBER)


# NumPy's names, by torch's.
ELEMENTWISE_NAMES = {name: name for name in ELEMENTWISE if name != "equal"} | dict(_pairs(_ELEMENTWISE_NAMES))
SHARED_NAMES = dict(_pairs(_SHARED_NAMES))

TORCH |= {name: partial(apply, own) for name, own in ELEMENTWISE_NAMES.items()}
TORCH |= {name: _with_torch_keywords(on_objects(getattr(np, own))) for name, own in SHARED_NAMES.items()}
TORCH |= {
    name: _reduction(on_objects(getattr(np, name)))
    for name in ("sum", "mean", "prod", "any", "all", "amax", "amin")
}
TORCH |= {
    f"r{name}": partial(lambda own, a, b: TORCH[own](b, a), name)
    for name in ("sub", "div", "truediv", "pow", "matmul", "mod", "floordiv")
}
TORCH |= {
    "norm": _with_torch_keywords(matrices.norm),
    "vector_norm": _with_torch_keywords(matrices.vector_norm),
    "det": matrices.det,
    "solve": matrices.solve,
    "cholesky": matrices.cholesky,
    "max": partial(_extreme_method, "maximum"),
    "min": partial(_extreme_method, "minimum"),
    "torch_max": partial(_extreme, "maximum"),
    "torch_min": partial(_extreme, "minimum"),
    "logsumexp": _logsumexp,
    "softmax": lambda x, dim, _stacklevel=0: apply("exp", x - _logsumexp(x, dim, True)),
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "torch_linalg_cross": lambda a, b, dim=-1: _cross(a, b, dim),
    "transpose": _transpose,
    "cross": _cross,
    "normalize": _normalize,
    "item": _item,
    "flatten": lambda x: x.flatten(),
    "contiguous": lambda x: x,
    "permute": lambda x, *axes: x.transpose(*axes),
    "view": lambda x, *sizes: x.reshape(*sizes),
    "expand": _expand,
    "unbind": lambda x, dim=0: tuple(np.moveaxis(x, dim, 0)),
    "new_zeros": lambda x, *sizes: filled(x, 0, shape=_sizes(sizes)),
    "new_ones": lambda x, *sizes: filled(x, 1, shape=_sizes(sizes)),
    "new_tensor": lambda x, data: apply("positive", data),
    "clamp_min": partial(apply, "maximum"),
    "clamp_max": partial(apply, "minimum"),
    "relu": lambda x, inplace=False: apply("maximum", x, 0),
    "softplus": lambda x: apply("logaddexp", x, 0),
    **dict.fromkeys(("inv", "inverse"), matrices.inv),
    **dict.fromkeys(("astype", "to", "double", "float", "type_as"), _convert),
}
