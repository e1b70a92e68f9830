"""Everything that a function can reach, and whether a call of it does more than compute its result."""

import builtins
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.optimize.tracing.bytecode import ARGUMENT, LENDING, OUTSIDE, WRITERS, Facts, facts_of
from gpusolve.solver.tracing import refusals

_MOST_OBJECTS = 2_000
_LIBRARIES = {"numpy", "scipy", "torch", "pandas", "math", "cmath", "builtins", "gpusolve", "operator"}
_LIBRARIES |= {"_operator", "functools", "_functools", "itertools", "copy", "typing", "abc", "enum", "types"}
_LIBRARIES |= {"collections", "numbers", "fractions"}
_IMPURE = re.compile(
    r"(?i)(.*[._])?(rand(om|n|int|perm)?|rvs|qmc|seed|dropout\w*|rrelu|shuffle|distributions)([._].*)?"
    r"|print|input|open|exec|eval|breakpoint|globals|vars|locals|__import__|__dict__|__globals__|methodcaller"
    r"|(normal|uniform|bernoulli|exponential|cauchy|geometric|log_normal)_|batch_?norm\w*|gumbel_softmax"
    r"|save(txt|z\w*|mat)|loadtxt|genfromtxt|fromfile|tofile|dump|to_csv|read_csv|backward|seterr\w*|set_\w+"
)
_IMPURE_IN_LIBRARY = {"normal", "poisson", "bernoulli", "multinomial", "binomial", "save", "load", "info"}
_ASKS_TYPE = {"isinstance", "type", "hasattr", "getattr", "callable", "isscalar", "is_tensor", "iterable"}
_ASKS_TYPE |= {"__class__", "__module__", "requires_grad", "is_cuda", "singledispatch", "str", "repr"}
_PLAIN = {type(None), bool, int, float, complex, str, bytes, slice, range, type(...), np.float64, np.int64}
_NEVER_CALLED = {"__init__", "__new__", "__repr__", "__str__", "__setattr__", "__delattr__", "__setitem__"}
_NEVER_CALLED |= {
    "__post_init__",
    "__dict__",
    "__weakref__",
    "__annotations__",
    "__getstate__",
    "__setstate__",
}

_EFFECT = "This may have a side effect or draw random numbers, so the function must be called as it is."
_CATCHES = "This catches exceptions, and stand-ins do not raise the ones that numbers do."
_TYPES = "This asks for the type of a value, and a stand-in would give another answer than an array."


def has_side_effects(function: Callable[..., Any], *others: Any) -> bool:
    """Whether calling it may change or print anything, or draw random numbers. In doubt, it may.

    `others` are the objects that it receives. The function is not called.
    """
    return Survey(function, others).has_effects


@cache
def _is_impure(name: str) -> bool:
    return bool(_IMPURE.fullmatch(name))


@cache
def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


class _Summary(NamedTuple):
    """Of a function with all that is defined within it."""

    facts: tuple[Facts, ...]
    variables: frozenset[str]
    attributes: frozenset[str]
    literals: frozenset[float]
    written: tuple[tuple[Facts, tuple[str, str], int, bool], ...]  # an origin, a line, and if by an operator
    mutates: bool
    lends: bool  # whether it may return an object that it did not make
    is_impure: bool
    obstacle: str


def _numbers(constants: Iterable[Any]) -> Iterator[float]:
    for constant in constants:
        if isinstance(constant, tuple):
            yield from _numbers(constant)
        elif isinstance(constant, int | float):
            yield abs(constant)


@lru_cache(1024)
def _summary(code: CodeType) -> _Summary:
    facts = facts_of(code)
    attributes = frozenset().union(*(part.attributes for part in facts))
    written = [(part, *write, False) for part in facts for write in part.writes.items()]
    written += [(part, *update, True) for part in facts for update in part.updates.items()]
    asks_type = attributes & _ASKS_TYPE or any(part.matches_class for part in facts)
    return _Summary(
        facts,
        frozenset().union(*(part.variables for part in facts)),
        attributes,
        frozenset(number for part in facts for number in _numbers(part.code.co_consts)),
        tuple(written),
        any(part.mutates for part in facts),
        any(kind in ("outside", "argument", "method") for part in facts for kind, _ in part.returns),
        any(map(_is_impure, attributes)),
        _CATCHES if any(part.catches for part in facts) else _TYPES if asks_type else "",
    )


class Survey:
    """Follows globals, closures, defaults, containers, and the attributes that some code names."""

    def __init__(self, function: Callable[..., Any], others: Iterable[Any]) -> None:
        self.entry = function  # the first of the user's own functions
        self.has_effects = self.updates_arguments = self.uses_torch = False
        self.refusal: refusals.TraceError | None = None
        self.device: torch.device | None = None  # of the tensors, if there are any
        self.literals: set[float] = {np.pi}
        self._mutates = self._lends = self._receives_mutable = False
        self._seen: dict[int, Any] = {}
        self._attributes: set[str] = set()
        self._holders: list[Any] = []  # the user's objects, classes and modules, and the libraries
        self._writers: list[tuple[_Summary, dict[str, Any], bool]] = []
        self._place: Any = function
        self._visit(function, True)
        self._receive(others)
        known = -1
        while known != (known := len(self._attributes) + len(self._holders)) and not self.has_effects:
            for holder in self._holders:
                self._visit_members(holder)
        for writer in self._writers:
            self._judge_writes(*writer)

    def note_array(self, array: Any, is_tensor: bool) -> None:
        """One from outside the function, which therefore does not write to it."""
        self._seen[id(array)] = self._seen[id(_owner(array))] = array
        if is_tensor:
            self.uses_torch, self.device = True, self.device or array.device

    def may_change(self, array: Any) -> bool:
        """Whether the function might write to this array later."""
        return self._mutates and id(array) not in self._seen and id(_owner(array)) not in self._seen

    def _effect(self, code: CodeType | None = None, line: int = 0) -> None:
        if not self.has_effects:
            self.has_effects = True
            self.refusal = (
                refusals.at_line(code, line, _EFFECT) if code else refusals.at_function(self._place, _EFFECT)
            )

    def _receive(self, values: Iterable[Any]) -> None:
        for value in values:
            self._receives_mutable |= isinstance(value, np.ndarray | torch.Tensor | list | tuple | dict | set)
            self._visit(value)

    def _visit(self, value: Any, is_entry: bool = False) -> None:
        kind = type(value)
        if kind in _PLAIN or id(value) in self._seen or self.has_effects:
            return
        self._seen[id(value)] = value
        if len(self._seen) > _MOST_OBJECTS:
            self._effect()
        elif kind is FunctionType:
            self._visit_function(value, is_entry)
        elif kind is np.ndarray or kind is torch.Tensor:
            self.note_array(value, kind is torch.Tensor)
            if value.dtype == object:
                self._visit(list(value.flat))
        elif kind is ModuleType:
            self._visit_named(value, value.__name__, "")
            self._holders.append(value)
        elif isinstance(value, partial):
            self._receive([*value.args, *value.keywords.values()])
            self._visit(value.func, is_entry)
        elif kind is MethodType:
            self._visit(value.__func__, is_entry)
            self._visit(value.__self__)
        elif kind is BuiltinFunctionType or kind is np.ufunc or isinstance(value, type):
            self._visit_builtin_or_class(value)
        else:
            self._visit_instance(value, is_entry)

    def _visit_named(self, value: Any, module: str | None, name: str) -> None:
        """Something of a library, or the user's module or class."""
        if not _is_library(module):
            if (module or "").partition(".")[0] in sys.stdlib_module_names:
                self._effect()
            return
        self.uses_torch |= (module or "").startswith("torch")
        self._lends |= name in LENDING
        if _is_impure(module) or _is_impure(name) or name in _IMPURE_IN_LIBRARY:
            self._effect()
        elif name in _ASKS_TYPE:
            self.refusal = self.refusal or refusals.at_function(self._place, _TYPES)

    def _visit_builtin_or_class(self, value: Any) -> None:
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, ModuleType):  # a bound method, such as `calls.append`
            self._lends = True
            self._visit(owner)
            if not isinstance(owner, type) and value.__name__ not in ("get", "__getitem__"):
                self._effect()
            return
        module = getattr(value, "__module__", None) or ("numpy" if type(value) is np.ufunc else None)
        self._visit_named(value, module, value.__name__)
        if not _is_library(module):
            if isinstance(value, type) and not value.__flags__ & _IMMUTABLE_TYPE:
                self._holders.append(value)
                self._visit(vars(value).get("__init__"))
            else:  # compiled code
                self._effect()

    def _visit_instance(self, value: Any, is_entry: bool) -> None:
        kind = type(value)
        if isinstance(value, Iterator):
            return self._effect()
        if isinstance(value, torch.Tensor):
            return self.note_array(value, True)
        if isinstance(value, list | tuple | set | frozenset | dict):
            items = value.values() if isinstance(value, dict) else value
            if not _PLAIN.issuperset(map(type, items)):
                for item in list(items):
                    self._visit(item, is_entry)
        for base in kind.__mro__[:-1]:
            self._visit_named(value, base.__module__, base.__name__ if base is kind else "")
        if not _is_library(kind.__module__):
            if kind.__flags__ & _IMMUTABLE_TYPE:  # compiled code
                return self._effect()
            self._visit(vars(kind).get("__call__"), is_entry)
            self._holders.append(value)
        members = getattr(value, "__dict__", {})
        if isinstance(value, torch.nn.Module):
            self._attributes.add("forward")
            self._visit([member for name, member in members.items() if name.startswith("_")])
        elif _is_library(kind.__module__):  # such as np.vectorize, lru_cache, a property or a namespace
            self._holders.append(value)
            self._visit([member for member in members.values() if type(member) is FunctionType])
            self._visit([getattr(value, name, None) for name in ("__wrapped__", "fget", "default_factory")])

    def _visit_members(self, holder: Any) -> None:
        if type(holder) is ModuleType and _is_library(holder.__name__):
            if (
                not vars(holder).keys().isdisjoint(self._attributes & _IMPURE_IN_LIBRARY)
                and holder.__name__ != "scipy.stats"
            ):
                self._effect()
            return
        classes = (holder if isinstance(holder, type) else type(holder)).__mro__
        spaces = [vars(base) for base in classes if not _is_library(base.__module__)]
        for space in [*spaces, getattr(holder, "__dict__", {})]:
            for name, member in list(space.items()):
                is_special = name.startswith("__") and callable(member) and name not in _NEVER_CALLED
                if name in self._attributes or (is_special and type(holder) is not ModuleType):
                    is_slot = type(member).__name__ == "member_descriptor"
                    self._visit(getattr(holder, name, None) if is_slot else member)

    def _visit_function(self, function: FunctionType, is_entry: bool) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        cells = dict(zip(code.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
        self._visit_named(function, module, function.__name__)
        if _is_library(module):  # it may wrap a function of the user's
            is_ours = module.startswith("gpusolve.")
            for value in cells.values():
                if is_ours or type(value) in (FunctionType, MethodType, partial):
                    self._visit(value, is_entry)
            return
        if self.has_effects:
            return
        summary, outer = _summary(code), self._place
        self._place = function
        if is_entry:
            self.entry = function
        self._attributes |= summary.attributes
        self.literals |= summary.literals
        self._mutates |= summary.mutates
        self._lends |= summary.lends
        if summary.is_impure:
            self._effect()
        if summary.obstacle:
            self.refusal = self.refusal or refusals.at_function(function, summary.obstacle)
        variables = {name: self._variable(function, name) for name in summary.variables} | cells
        if summary.written:
            self._writers.append((summary, variables, is_entry))
        for name, value in variables.items():
            if callable(value) and getattr(value, "__name__", name) in WRITERS - {name}:
                self._effect()
            self._visit(value)
        self._receive([*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
        self._place = outer

    def _variable(self, function: FunctionType, name: str) -> Any:
        if not name.startswith("import "):
            return function.__globals__.get(name, vars(builtins).get(name))
        module = name.removeprefix("import ")
        if module not in sys.modules and not _is_library(module):
            self._effect()
        return sys.modules.get(module) or ModuleType(module)

    def _judge_writes(self, summary: _Summary, variables: dict[str, Any], is_entry: bool) -> None:
        for facts, origin, line, is_operator in summary.written:
            kind, root = origin
            source = variables.get(root)
            is_module = type(source) is ModuleType and _is_library(source.__name__)
            if origin == ARGUMENT:
                # A parameter is a number, and a stand-in for an array refuses the write.
                is_own = is_operator and is_entry and facts is summary.facts[0] and not self._receives_mutable
                self.updates_arguments = True
            elif kind == "result":
                is_library = callable(source) and _is_library(getattr(source, "__module__", "numpy"))
                is_own = is_module or not self._lends or (is_library and source.__name__ not in LENDING)
            else:
                is_own = origin != OUTSIDE and (
                    is_module or type(source) is type or type(source) is BuiltinFunctionType
                )
            if not is_own:
                self._effect(facts.code, line)


_IMMUTABLE_TYPE = 1 << 8  # in the flags of a class that is not written in Python


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _owner(array: Any) -> Any:
    base = array._base if isinstance(array, torch.Tensor) else getattr(array, "base", None)
    return array if base is None else base
