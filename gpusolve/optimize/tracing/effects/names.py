"""What the functions and methods of libraries do, by their names."""

import re
import sys
from functools import cache

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LIBRARIES = _words(
    "gpusolve numpy scipy torch pandas builtins math cmath operator _operator functools _functools itertools "
    "copy typing abc enum types collections _collections numbers fractions"
)
_IMPURE = re.compile(
    r"(?i)(.*[._])?(rand(om|n|int|perm)?|rvs|qmc|seed|shuffle|dropout\w*|rrelu|distributions)([._].*)?"
    r"|(normal|uniform|bernoulli|exponential|cauchy|geometric|log_normal)_|batch_?norm\w*|gumbel_softmax"
    r"|save(txt|z\w*|mat)|loadtxt|genfromtxt|fromfile|tofile|dump|(to|read)_csv|backward|seterr\w*|set_\w+"
    r"|__dict__|__globals__|f_globals"
)

# Impure in a library, but ordinary names for the attributes of a user's object.
IMPURE_FUNCTIONS = _words(
    "print input open exec eval breakpoint help globals vars locals __import__ methodcaller attrgetter "
    "getattr normal poisson bernoulli multinomial binomial save load info memmap"
)
ASKS_TYPE = _words("isinstance type hasattr callable isscalar is_tensor iterable singledispatch __class__")

# Calls and attributes whose result may be an operand, or share its memory.
LENDING = _words(
    "asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite asmatrix require as_tensor "
    "from_numpy frombuffer from_dlpack memoryview atleast_1d atleast_2d atleast_3d reshape reshape_as ravel "
    "flatten unflatten view view_as squeeze unsqueeze expand_dims expand expand_as broadcast_to "
    "broadcast_arrays transpose permute swapaxes moveaxis movedim rollaxis t T mT flip flipud fliplr rot90 "
    "diag diagonal real imag narrow select split array_split hsplit vsplit chunk unbind unfold as_strided "
    "sliding_window_view nditer einsum detach numpy to_numpy cpu cuda to type_as float double contiguous "
    "get pop setdefault items values next iter zip enumerate reversed map filter chain getitem __getitem__"
)
CONTAINERS = _words("list tuple dict set sorted deque SimpleNamespace")
WRITES_FIRST_ARGUMENT = _words(
    "copyto put place putmask put_along_axis fill_diagonal at setattr delattr setitem delitem iadd isub imul "
    "itruediv iconcat"
)
_WRITES_RECEIVER = _words(
    "append extend insert pop popitem remove clear sort reverse update setdefault add discard appendleft "
    "extendleft popleft rotate move_to_end fill put resize partition setflags setfield send __setitem__ "
    "__delitem__ __setattr__ __iadd__ __isub__ __imul__ __itruediv__ __next__"
)

# Special methods that computing with an object does not reach, or only by a write, which is judged itself.
NOT_CALLED = _words(
    "__init__ __post_init__ __new__ __init_subclass__ __repr__ __str__ __setattr__ __delattr__ __setitem__ "
    "__getstate__ __setstate__ __replace__ __annotate_func__ __eq__ __lt__ __le__ __gt__ __ge__"
)

# How many arguments come before `out`.
OPERANDS = {name: value.nin for name, value in vars(np).items() if isinstance(value, np.ufunc)}
OPERANDS |= {"dot": 2, "outer": 2, "concatenate": 2, "clip": 3, "sum": 3, "cumsum": 3}


def is_torch_update(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def writes_receiver(method: str) -> bool:
    return method in _WRITES_RECEIVER or is_torch_update(method)


def overwrites(keyword: str) -> bool:
    return keyword == "inplace" or keyword.startswith("overwrite")


@cache
def is_impure(name: str) -> bool:
    """For a module, a function or an attribute."""
    return bool(_IMPURE.fullmatch(name))


@cache
def is_library(module: str) -> bool:
    """Whether all in it is pure, except what is named here."""
    return module.partition(".")[0] in _LIBRARIES and ".tests." not in module


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
