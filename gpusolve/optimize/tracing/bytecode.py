"""What one function's code reads and writes, found by following its bytecode without running it.

Each value on the stack has origins, which say whose object it may be. One without any is the function's own.
"""

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

import numpy as np

# An origin is one of these, or ("result", root) of a call, or ("method", root) for the receiver of a method
# that writes. The root is the global or free variable that the callee was reached from, or "".
Origin = tuple[str, str]
OUTSIDE, ARGUMENT = ("outside", ""), ("argument", "")
_CONTAINER, _HELD = ("container", ""), ("held", "")  # the function's own list, and what any such list holds


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Calls whose result may be an operand, or share its memory.
LENDING = _words(
    "asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite asmatrix require as_tensor "
    "from_numpy frombuffer from_dlpack memoryview atleast_1d atleast_2d atleast_3d reshape reshape_as ravel "
    "flatten unflatten view view_as squeeze unsqueeze expand_dims expand expand_as broadcast_to "
    "broadcast_arrays transpose permute swapaxes moveaxis movedim rollaxis t flip flipud fliplr rot90 diag "
    "diagonal real imag narrow select split array_split hsplit vsplit chunk unbind unfold as_strided "
    "sliding_window_view nditer einsum detach numpy to_numpy cpu cuda to type_as float double contiguous "
    "get pop setdefault items values next iter zip enumerate reversed map filter chain getattr __getitem__"
)
_VIEW_ATTRIBUTES = _words("T mT real")
_CONTAINERS = _words("list tuple dict set sorted <code>")
_MUTATORS = _words(
    "append extend insert pop popitem remove clear sort reverse update setdefault add discard appendleft "
    "popleft fill put resize partition setflags setfield send __setitem__ __delitem__ __setattr__ __iadd__ "
    "__isub__ __imul__ __itruediv__ __next__"
)
WRITERS = _words(  # functions that write to their first argument
    "copyto put place putmask put_along_axis fill_diagonal at setattr delattr setitem delitem iadd isub imul "
    "itruediv iconcat"
)
_WRITING_KEYWORDS = ("out", "output", "inplace", "copy", "overwrite_a", "overwrite_b", "overwrite_x")
_LOCAL_LOADS, _LOCAL_STORES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE"), ("STORE_FAST", "STORE_DEREF")
_PUSH_NOTHING = (
    *("POP_", "JUMP", "NOP", "RESUME", "MAKE_CELL", "COPY_FREE", "EXTENDED_ARG", "END_FOR", "NOT_TAKEN"),
    *("DELETE_FAST", "DELETE_DEREF", "RETURN_", "RAISE_", "RERAISE"),
)
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_FRESH = (
    "LOAD_CONST",
    "LOAD_SMALL_INT",
    "PUSH_NULL",
    "UNARY_",
    "COMPARE_OP",
    "IS_OP",
    "CONTAINS_OP",
    "FORMAT_",
)


class Value(NamedTuple):
    origins: frozenset[Origin] = frozenset()
    root: str = ""
    name: str = ""  # the last in a dotted name
    keywords: tuple[str, ...] = ()  # if it is a constant tuple of strings


def _of(*origins: Origin) -> Value:
    return Value(frozenset(origins))


def _joined(values: list[Value]) -> Value:
    if len(set(values)) == 1:
        return values[0]
    return Value(frozenset().union(*(value.origins for value in values)))


def _within(value: Value) -> Value:
    """An element, or a view."""
    return _of(*(_HELD if origin == _CONTAINER else origin for origin in value.origins))


class Facts:
    """Those of one code object, without the functions defined in it."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.variables: set[str] = set()  # globals, and imported modules as "import name"
        self.attributes: set[str] = set()
        self.writes: dict[Origin, int] = {}  # with a line
        self.updates: dict[Origin, int] = {}  # by operators in place, which leave a number as it is
        self.returns: set[Origin] = set()
        self.mutates = False  # anything, its own objects too
        self._held: set[Origin] = set()
        self._line, self._keywords = code.co_firstlineno, ()
        instructions = list(dis.get_instructions(code))
        names = [instruction.opname for instruction in instructions]
        # The handler of a `with` only hands the exception to its manager.
        self.catches = names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")
        self.matches_class = "MATCH_CLASS" in names or "MATCH_SEQUENCE" in names
        self._follow(instructions)
        for found in (self.writes, self.updates):
            found |= dict.fromkeys(self._held, found[_HELD]) if _HELD in found else {}
            found.pop(_HELD, None)
            found.pop(_CONTAINER, None)
        if self.returns & {_HELD, _CONTAINER}:
            self.returns |= self._held

    def _follow(self, instructions: list[dis.Instruction]) -> None:
        """Visits each instruction again until what may reach it stops growing."""
        code, places = self.code, {instruction.offset: at for at, instruction in enumerate(instructions)}
        count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0b1100).bit_count()
        variables = dict.fromkeys(code.co_varnames[:count], _of(ARGUMENT))
        variables |= {name: Value(frozenset([OUTSIDE]), name, name) for name in code.co_freevars}
        states: dict[int, tuple[list[Value], dict[str, Value]]] = {}
        pending: list[tuple[int, list[Value], dict[str, Value]]] = [(0, [], variables)]
        while pending:
            at, stack, variables = pending.pop()
            if at in states:
                old_stack, old = states[at]
                stack = [_joined(list(pair)) for pair in zip(old_stack, stack, strict=True)]
                variables = old | {k: _joined([v, old.get(k, v)]) for k, v in variables.items()}
                if (stack, variables) == states[at]:
                    continue
            states[at] = stack, variables
            instruction = instructions[at]
            self._line = (instruction.positions and instruction.positions.lineno) or self._line
            targets = [] if instruction.opname in _ENDS + _JUMPS else [(at + 1, False)]
            if instruction.opcode in dis.hasjrel:
                targets.append((places[instruction.argval], True))
            for target, jumps in targets or [(-1, False)]:
                after = list(stack), dict(variables)
                self._step(instruction, jumps, *after)
                pending += [(target, *after)] * (target >= 0)

    def _write(self, found: dict[Origin, int], target: Value, *stored: Value) -> None:
        self.mutates = True
        found |= dict.fromkeys(target.origins, self._line)
        if _CONTAINER in target.origins or _HELD in target.origins:
            self._held.update(*(value.origins for value in stored))

    def _step(
        self, instruction: dis.Instruction, jumps: bool, stack: list[Value], variables: dict[str, Value]
    ) -> None:
        name, argument = instruction.opname, instruction.argval
        change = dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)
        if name.startswith(_LOCAL_LOADS + _LOCAL_STORES):  # from Python 3.13, one may stand for two
            names = argument if isinstance(argument, tuple) else (argument,)
            for at, variable in enumerate(names):
                if name.startswith("LOAD") or (at and "LOAD" in name):
                    stack.append(variables.get(variable, Value()))
                    continue
                if variable in self.code.co_freevars:
                    self._write(self.writes, _of(OUTSIDE))
                variables[variable] = stack.pop()
        elif name == "COPY":
            stack.append(stack[-argument])
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "KW_NAMES":
            self._keywords = self.code.co_consts[instruction.arg or 0]
        elif name == "RETURN_GENERATOR":
            stack.append(Value())
        elif name != "PRECALL":  # Python 3.11 counts a call's arguments there
            change = -argument - 1 if name == "CALL" else change
            pushes = _pushes(name, change)
            taken = [stack.pop() for _ in range(pushes - change)][::-1]
            if name in (
                "LIST_APPEND",
                "LIST_EXTEND",
                "SET_ADD",
                "SET_UPDATE",
                "MAP_ADD",
                "DICT_UPDATE",
                "DICT_MERGE",
            ):
                self._held.update(*(value.origins for value in taken))
            elif name == "FOR_ITER" or name == "IMPORT_FROM":
                stack += [self._result(instruction, [stack[-1] if stack else Value()])] * pushes
            else:
                stack += [self._result(instruction, taken)] * pushes

    def _result(self, instruction: dis.Instruction, taken: list[Value]) -> Value:
        """What an instruction pushes in place of what it has taken."""
        name, argument = instruction.opname, instruction.argval
        if name in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
            root = f"import {argument}" if name == "IMPORT_NAME" else argument
            self.variables.add(root)
            return Value(frozenset([OUTSIDE]), root, argument)
        if name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            return self._attribute(taken[-1], argument)
        if name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            return self._call(name, taken)
        if name == "BINARY_OP" and instruction.argrepr != "[]":
            if instruction.argrepr.endswith("="):
                self._write(self.updates, *taken)
                return _of(*taken[0].origins)
            return _of(_CONTAINER) if _CONTAINER in _joined(taken).origins else Value()
        if name in ("BINARY_OP", "BINARY_SUBSCR", "BINARY_SLICE"):
            return _within(taken[0])
        if name.startswith(("STORE_", "DELETE_")):
            place = {
                "STORE_SUBSCR": 1,
                "STORE_SLICE": 1,
                "STORE_ATTR": 1,
                "DELETE_SUBSCR": 0,
                "DELETE_ATTR": 0,
            }
            self._write(self.writes, taken[place[name]] if name in place else _of(OUTSIDE), *taken[:1])
        elif name in ("RETURN_VALUE", "YIELD_VALUE"):
            self.returns |= taken[0].origins
        elif name.startswith("BUILD_"):
            self._held.update(*(value.origins for value in taken))
            return _of(_CONTAINER)
        elif name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            return Value(name="<code>")
        elif name.startswith(_FRESH):
            is_names = isinstance(argument, tuple) and all(isinstance(item, str) for item in argument)
            return Value(keywords=argument if is_names else ())
        elif name.startswith(("FOR_ITER", "UNPACK_")):
            return _within(taken[0])
        return _of(*_joined(taken).origins) if taken else _of(OUTSIDE)

    def _attribute(self, owner: Value, name: str) -> Value:
        self.attributes.add(name)
        if name in _MUTATORS or (name.endswith("_") and not name.endswith("__")):
            self._write(self.writes, _of(("method", owner.root)) if owner.root else owner)
        origins = owner.origins
        if ARGUMENT in origins and name not in LENDING | _VIEW_ATTRIBUTES:
            origins |= {OUTSIDE}
        if name in ("shape", "size", "ndim"):
            origins = frozenset()
        return Value(origins, owner.root, name)

    def _call(self, operation: str, taken: list[Value]) -> Value:
        callee = next((value for value in taken[:2] if value.name), Value())
        keywords, self._keywords = taken.pop().keywords if operation == "CALL_KW" else self._keywords, ()
        given, name = taken[2:], callee.name
        named = dict(zip(keywords[::-1], given[::-1], strict=False))
        positional = given[: len(given) - len(named)]
        if operation == "CALL_FUNCTION_EX" and any(
            word in str(self.code.co_consts) for word in ("'out'", "'inplace'")
        ):
            self._write(self.writes, _of(OUTSIDE))
        if "out" in named or "output" in named:
            self._write(self.writes, named.get("out") or named["output"])
        is_in_place = name in WRITERS or name.endswith("_") or any(map(_overwrites, named))
        if is_in_place and not name.endswith("__") and (callee.root or name in WRITERS) and given:
            self._write(self.writes, given[0], *given[1:])
        elif any(map(_overwrites, named)):
            self._write(self.writes, callee)
        ufunc = vars(np).get(name)
        last = ufunc.nin if isinstance(ufunc, np.ufunc) else {"dot": 2, "clip": 3}.get(name, len(positional))
        for target in positional[last:]:
            self._write(self.writes, target)
        if name in _MUTATORS and callee.origins & {_CONTAINER, _HELD}:
            self._held.update(*(value.origins for value in given))
        lent = _within(_joined([*given, Value() if callee.root.startswith("import ") else callee]))
        if name in _CONTAINERS:
            self._held.update(*(value.origins for value in given), [("result", "")] * (name == "<code>"))
            return _of(_CONTAINER, *[("result", "")] * (name == "<code>"))
        if name in LENDING or "copy" in named or "out" in named:
            lent = _within(_joined([*given, _of(("method", callee.root)) if callee.root else callee]))
            return lent
        return _of(("result", callee.root))


def _overwrites(keyword: str) -> bool:
    return keyword == "inplace" or keyword.startswith("overwrite")


def _pushes(name: str, change: int) -> int:
    if name in ("YIELD_VALUE",):
        return 1
    if name.startswith(
        (
            *_PUSH_NOTHING,
            "STORE_",
            "DELETE_",
            "LIST_APPEND",
            "LIST_EXTEND",
            "SET_ADD",
            "SET_UPDATE",
            "MAP_ADD",
            "DICT_",
        )
    ):
        return 0
    if name in ("LOAD_GLOBAL", "FOR_ITER", "IMPORT_FROM") or name.startswith(("LOAD_CONST", "PUSH_NULL")):
        return max(change, 0)
    if name.startswith("UNPACK_") or name in ("LOAD_ATTR", "LOAD_METHOD", "BEFORE_WITH", "LOAD_SPECIAL"):
        return change + 1
    return max(change, 1)


@lru_cache(1024)
def facts_of(code: CodeType) -> tuple[Facts, ...]:
    """Of the code, then of the functions and comprehensions within it."""
    inner = [facts for value in code.co_consts if isinstance(value, CodeType) for facts in facts_of(value)]
    return (Facts(code), *inner)
