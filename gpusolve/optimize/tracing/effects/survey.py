"""Follows a function's globals, closures and defaults, containers, and the attributes that its code names."""

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing.effects import names
from gpusolve.optimize.tracing.effects.bytecode import IMPORT
from gpusolve.optimize.tracing.effects.origins import ARGUMENT, RECEIVER, RESULT, Write
from gpusolve.optimize.tracing.effects.summary import summary_of
from gpusolve.solver.tracing import refusals

_MOST_OBJECTS = 2_000
_COMPILED = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class written in Python has
_PLAIN = {type(None), bool, int, float, complex, str, bytes, slice, range, type(...), np.float64, np.int64}

_EFFECT = "This may have a side effect or draw random numbers, so it must be called as it is."
_CATCHES = "This catches exceptions, and stand-ins do not raise the ones that numbers do."
_TYPES = "This asks for the type of a value, and a stand-in would not answer as an array does."


class Survey:
    """`has_effects` says whether a call may change or print anything, or draw random numbers.

    In doubt, it may. `others` are the objects that the function receives. It is not called.
    """

    def __init__(self, function: Callable[..., Any], others: Iterable[Any]) -> None:
        self.entry = function  # the user's own function, within any wrappers of a library
        self.refusal: refusals.TraceError | None = None  # why it must not be traced
        self.has_effects = self.updates_arguments = self.uses_torch = False
        self.device: torch.device | None = None  # of the tensors, if there are any
        self.literals: set[tuple[bool, float]] = {(True, np.pi)}
        self.mutates = False  # anything, its own arrays too
        self._lends = self._receives_mutable = False
        self.seen: dict[int, Any] = {}  # all that it can reach, by id
        self.attributes: set[str] = set()  # that its code names
        self._holders: list[Any] = []  # of attributes
        self._writers: list[tuple[FunctionType, dict[str, Any], bool]] = []
        self._place = function
        self._visit(function, True)
        self._receive(others)
        known = 0
        while known < (known := len(self.attributes) + len(self._holders)):
            for holder in self._holders:
                self._visit_members(holder)
        for writer, variables, is_entry in self._writers:
            for write in summary_of(writer.__code__).writes:
                if not self._is_harmless(write, variables, is_entry):
                    self._note_effect(refusals.at_line(writer.__code__, write.line, _EFFECT))

    def note_array(self, array: Any, is_tensor: bool) -> None:
        """One from outside the function."""
        self.seen[id(array)] = self.seen[id(_owner(array))] = array
        if is_tensor:
            self.uses_torch, self.device = True, self.device or array.device

    def is_outside(self, array: Any) -> bool:
        return id(array) in self.seen or id(_owner(array)) in self.seen

    def _note_effect(self, refusal: refusals.TraceError | None = None) -> None:
        if not self.has_effects:
            self.has_effects, self.refusal = True, refusal or refusals.at_function(self._place, _EFFECT)

    def _note_type_test(self) -> None:
        self.refusal = self.refusal or refusals.at_function(self._place, _TYPES)

    def _receive(self, values: Iterable[Any], is_entry: bool = False) -> None:
        """What may become an argument."""
        for value in values:
            if type(value) in (tuple, dict):
                self._receives_mutable |= not _PLAIN.issuperset(map(type, _items(value)))
            elif type(value) not in _PLAIN and not callable(value):
                self._receives_mutable = True
            self._visit(value, is_entry)

    def _visit(self, value: Any, is_entry: bool = False) -> None:
        kind = type(value)
        if kind in _PLAIN or id(value) in self.seen or self.has_effects:
            return
        self.seen[id(value)] = value
        if len(self.seen) > _MOST_OBJECTS:
            self._note_effect()
        elif kind is FunctionType:
            self._visit_function(value, is_entry)
        elif kind is ModuleType:
            self._judge_name(value.__name__)
            self._holders.append(value)
        elif kind is np.ndarray or isinstance(value, torch.Tensor):
            self.note_array(value, kind is not np.ndarray)
            if value.dtype == object:
                self._visit(list(value.flat))
        elif isinstance(value, partial):
            is_wrapper = is_entry and names.is_library(_module(value.func))
            self._receive([*value.args, *value.keywords.values()], is_wrapper)
            self._visit(value.func, is_entry)
        elif kind is MethodType:
            self._visit(value.__func__, is_entry)
            self._visit(value.__self__, is_entry)
        elif kind is BuiltinFunctionType or kind is np.ufunc or isinstance(value, type):
            self._visit_builtin_or_class(value)
        else:
            self._visit_instance(value, is_entry)

    def _judge_name(self, module: str, name: str = "") -> bool:
        """Also says whether the thing belongs to a library."""
        if not names.is_library(module):
            if names.is_standard(module):  # such as logging, time, random or os
                self._note_effect()
            return False
        self.uses_torch |= module.startswith("torch")
        self._lends |= name in names.LENDING
        is_writer = name in names.WRITES_FIRST_ARGUMENT or name in names.IMPURE_FUNCTIONS
        if is_writer or names.is_impure(module) or names.is_impure(name):
            self._note_effect()
        elif name in names.ASKS_TYPE:
            self._note_type_test()
        return True

    def _visit_builtin_or_class(self, value: Any) -> None:
        owner = getattr(value, "__self__", None)
        if not isinstance(owner, ModuleType | type | None):  # a bound method, such as `calls.append`
            self._note_effect()
        elif self._judge_name(_module(value), value.__name__):
            return
        elif isinstance(value, type) and not value.__flags__ & _COMPILED:
            self._lends = True  # the attributes of the class, through a new instance
            self.attributes |= {"__init__", "__new__", "__post_init__"}
            self._holders.append(value)
        else:
            self._note_effect()

    def _visit_instance(self, value: Any, is_entry: bool) -> None:
        kind, members = type(value), getattr(value, "__dict__", {})
        is_library = self._judge_name(kind.__module__, kind.__name__)
        for base in kind.__mro__[1:-1]:
            self._judge_name(base.__module__)
        if isinstance(value, Iterator) or (kind.__flags__ & _COMPILED and not is_library):
            self._note_effect()
        if isinstance(value, list | tuple | set | frozenset | dict):
            if not _PLAIN.issuperset(map(type, _items(value))):
                for item in _items(value):
                    self._visit(item, is_entry and kind.__module__.startswith("gpusolve."))
            if kind.__module__ == "builtins":
                return
        self._holders.append(value)
        if isinstance(value, torch.nn.Module):
            self.attributes.add("forward")
            self._visit([member for name, member in members.items() if name.startswith("_")])
        elif kind.__module__.startswith("gpusolve."):
            self._receive(members.values(), is_entry)
        elif is_library:  # it may call the user's function, as np.vectorize, lru_cache and a property do
            self._lends |= hasattr(kind, "cache_info")
            self._visit([member for member in members.values() if type(member) in (FunctionType, MethodType)])
            self._visit([getattr(value, name, None) for name in ("__wrapped__", "fget", "default_factory")])
        else:
            self._visit(vars(kind).get("__call__"), is_entry)

    def _visit_members(self, holder: Any) -> None:
        is_module = type(holder) is ModuleType
        if is_module and names.is_library(holder.__name__):
            used = self.attributes & names.IMPURE_FUNCTIONS
            if used and holder.__name__ != "scipy.stats" and not used.isdisjoint(vars(holder)):
                self._note_effect()
            return
        classes = (holder if isinstance(holder, type) else type(holder)).__mro__
        spaces = [vars(base) for base in classes if not names.is_library(base.__module__)]
        for space in [*spaces, getattr(holder, "__dict__", {})]:
            for name, member in list(space.items()):
                is_special = name.startswith("__") and callable(member) and name not in names.NOT_CALLED
                if name in self.attributes or (is_special and not is_module):
                    self._visit(
                        getattr(holder, name, None) if type(member) is MemberDescriptorType else member
                    )

    def _visit_function(self, function: FunctionType, is_entry: bool) -> None:
        module, cells = function.__globals__.get("__name__") or "", closure_of(function)
        if self._judge_name(module, function.__name__):  # it may wrap a function of the user's
            wrapped = [v for v in cells.values() if type(v) in (FunctionType, MethodType, partial)]
            return self._receive(cells.values() if module.startswith("gpusolve.") else wrapped, is_entry)
        if self.has_effects:
            return
        summary, outer = summary_of(function.__code__), self._place
        self._place, self.entry = function, function if is_entry else self.entry
        self.attributes |= summary.attributes
        self.literals |= summary.literals
        self.mutates |= summary.mutates
        self._lends |= summary.lends
        if summary.is_impure or summary.catches:  # what a handler does has not been read
            self._note_effect(refusals.at_function(function, _EFFECT if summary.is_impure else _CATCHES))
        if summary.asks_type:
            self._note_type_test()
        variables = {name: self._variable(function, name) for name in summary.variables} | cells
        if summary.writes:
            self._writers.append((function, variables, is_entry))
        if function.__dict__:
            self._holders.append(function)
        for name, value in variables.items():
            if not _is_known_by(name, value):
                self._visit(value)
        self._receive([*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
        self._place = outer

    def _variable(self, function: FunctionType, name: str) -> Any:
        if not name.startswith(IMPORT):
            return function.__globals__.get(name, vars(builtins).get(name))
        module = name.removeprefix(IMPORT)
        if not names.is_library(module):
            self._note_effect()
        return sys.modules.get(module) or ModuleType(module)

    def _is_harmless(self, write: Write, variables: dict[str, Any], is_entry: bool) -> bool:
        if write.callee and not _module(variables.get(write.callee)).startswith("numpy"):
            return True
        if write.origin == ARGUMENT:
            # As in `total = offset; total += ...`. A stand-in for an array refuses the write by itself.
            self.updates_arguments = True
            return write.is_operator and is_entry and not self._receives_mutable
        source = variables.get(write.origin.root)
        is_library = (type(source) is ModuleType or callable(source)) and names.is_library(_module(source))
        if write.origin.kind == RESULT:
            is_alias = callable(source) and getattr(source, "__name__", "") in names.LENDING - {
                write.origin.root
            }
            return (is_library and not is_alias) or not self._lends
        return write.origin.kind == RECEIVER and is_library and type(source) is ModuleType


def _is_known_by(name: str, value: Any) -> bool:
    """Whether it is a library's function under its own name, which the bytecode's reader has allowed for."""
    is_listed = callable(value) and (name in names.LENDING or name in names.WRITES_FIRST_ARGUMENT)
    return is_listed and getattr(value, "__name__", "") == name and names.is_library(_module(value))


def _module(value: Any) -> str:
    if type(value) is ModuleType:
        return value.__name__
    return getattr(value, "__module__", None) or ("numpy" if type(value) is np.ufunc else "")


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            values[name] = cell.cell_contents
    return values


def _owner(array: Any) -> Any:
    base = array._base if isinstance(array, torch.Tensor) else getattr(array, "base", None)
    return array if base is None else base
