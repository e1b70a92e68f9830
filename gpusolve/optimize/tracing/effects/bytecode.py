"""What a function's code names and writes to, found by following the origins of values through its bytecode.

An instruction that is not known here gives a result that may be any of its operands, or else an outside one.
"""

import dis
import inspect
from types import CodeType
from typing import Any

from gpusolve.optimize.tracing.effects import names
from gpusolve.optimize.tracing.effects.origins import (
    ARGUMENT,
    CONTAINER,
    FIRST,
    HELD,
    OUTSIDE,
    RESULT,
    Origin,
    Value,
    Write,
    any_of,
    value_of,
)

IMPORT = "import "  # before the name of a module that the function imports itself

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD")
_LOCAL = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE", "STORE_FAST", "STORE_DEREF")
_COLLECTS = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_UPDATE", "DICT_MERGE")
_IDLE = ("POP_", "JUMP", "NOP", "NOT_TAKEN", "RESUME", "MAKE_CELL", "COPY_FREE", "EXTENDED_ARG")
_PUSHES_NOTHING = (*_IDLE, "END_FOR", "STORE_", "DELETE_", *_ENDS, *_COLLECTS)
_TAKES_NOTHING = ("LOAD_GLOBAL", "FOR_ITER", "IMPORT_FROM")
_TAKES_ONE = ("UNPACK_", "LOAD_ATTR", "LOAD_METHOD", "BEFORE_WITH", "LOAD_SPECIAL")
_NEW = (
    "LOAD_CONST",
    "LOAD_SMALL_INT",
    "PUSH_NULL",
    "UNARY_",
    "COMPARE_OP",
    "IS_OP",
    "CONTAINS_OP",
    "FORMAT_",
)
_TARGETS = {"STORE_SUBSCR": 1, "STORE_SLICE": 1, "STORE_ATTR": 1, "DELETE_SUBSCR": 0, "DELETE_ATTR": 0}
_NESTED = "<code>"  # the name of a function or comprehension that is defined within

Stack = list[Value]
Variables = dict[str, Value]


class Facts:
    """Those of one code object, without the functions within it and without its exception handlers."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.variables: set[str] = set()  # globals and imports
        self.attributes: set[str] = set()
        self.writes: set[Write] = set()
        self.returns: set[Origin] = set()
        self.mutates = False  # anything, its own objects too
        self._held: set[Origin] = set()
        self._line = code.co_firstlineno
        self._keywords: tuple[str, ...] = ()
        instructions = list(dis.get_instructions(code))
        operations = [instruction.opname for instruction in instructions]
        # The handler of a `with` only hands the exception to its manager.
        self.catches = operations.count("PUSH_EXC_INFO") > operations.count("WITH_EXCEPT_START")
        self.matches = any(operation.startswith("MATCH_") for operation in operations)
        self._follow(instructions)
        self.writes |= {
            w._replace(origin=held) for w in self.writes if w.origin == HELD for held in self._held
        }
        self.writes = {write for write in self.writes if write.origin not in (HELD, CONTAINER)}
        if self.returns & {HELD, CONTAINER}:
            self.returns |= self._held

    def _follow(self, instructions: list[dis.Instruction]) -> None:
        """Visits each instruction again until what may reach it stops growing."""
        places = {instruction.offset: at for at, instruction in enumerate(instructions)}
        variables = {name: Value(frozenset([OUTSIDE]), name, name) for name in self.code.co_freevars}
        named, *starred = inspect.getargs(self.code)
        variables |= dict.fromkeys([*named, *filter(None, starred)], value_of(ARGUMENT))
        variables |= dict.fromkeys(named[:1], value_of(ARGUMENT, FIRST))
        states: dict[int, tuple[Stack, Variables]] = {}
        pending: list[tuple[int, Stack, Variables]] = [(0, [], variables)]
        while pending:
            at, stack, variables = pending.pop()
            if at in states:
                old_stack, old = states[at]
                stack = [any_of(pair) for pair in zip(old_stack, stack, strict=True)]
                variables = old | {name: any_of([new, old.get(name, new)]) for name, new in variables.items()}
                if (stack, variables) == states[at]:
                    continue
            states[at], instruction = (stack, variables), instructions[at]
            self._line = (instruction.positions and instruction.positions.lineno) or self._line
            for jumps in (False, True) if instruction.opcode in dis.hasjrel else (False,):
                after = list(stack), dict(variables)
                self._step(instruction, jumps, *after)
                if jumps or not instruction.opname.startswith(_ENDS + _JUMPS):
                    pending.append((places[instruction.argval] if jumps else at + 1, *after))

    def _step(self, instruction: dis.Instruction, jumps: bool, stack: Stack, variables: Variables) -> None:
        name, argument = instruction.opname, instruction.argval
        if name.startswith(_LOCAL):  # from Python 3.13, one instruction may stand for two
            for at, variable in enumerate(argument if isinstance(argument, tuple) else [argument]):
                if name.startswith("LOAD") or (at and "LOAD" in name):
                    stack.append(variables.get(variable, Value()))
                else:
                    variables[variable] = stack.pop()
            if name == "STORE_DEREF" and argument in self.code.co_freevars:
                self._write(value_of(OUTSIDE))
        elif name == "COPY":
            stack.append(stack[-argument])
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "KW_NAMES":
            self._keywords = self.code.co_consts[instruction.arg or 0]
        elif name == "RETURN_GENERATOR":
            stack.append(Value())
        elif name != "PRECALL":  # to which Python 3.11 charges the arguments of a call
            change = dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)
            change = -argument - 1 if name == "CALL" else change
            pushes = _pushes(name, change)
            top, taken = stack[-1:], [stack.pop() for _ in range(pushes - change)][::-1]
            operands = top if name in ("FOR_ITER", "IMPORT_FROM", "RETURN_VALUE") else taken
            stack += [self._result(instruction, operands)] * pushes

    def _result(self, instruction: dis.Instruction, operands: Stack) -> Value:
        name, argument = instruction.opname, instruction.argval
        if name in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
            root = IMPORT + argument if name == "IMPORT_NAME" else argument
            self.variables.add(root)
            return Value(frozenset([OUTSIDE]), root, argument)
        if name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            return self._attribute(operands[-1], argument)
        if name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            return self._call(name, operands)
        if name in ("BINARY_SUBSCR", "BINARY_SLICE") or (name, instruction.argrepr) == ("BINARY_OP", "[]"):
            return operands[0].part
        if name == "BINARY_OP" and instruction.argrepr.endswith("="):
            self._write(*operands, is_operator=True)
            return Value(operands[0].origins & {CONTAINER, HELD})  # a write to any other is on record
        if name == "BINARY_OP":
            return Value(any_of(operands).origins & {CONTAINER})
        if name.startswith(("FOR_ITER", "UNPACK_")):
            return any_of(operands).part
        if name.startswith(("BUILD_", *_COLLECTS)):
            self._held |= any_of(operands).origins
            return value_of(CONTAINER)
        if name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            return Value(name=_NESTED)
        if name.startswith(_NEW):
            return Value(keywords=argument if isinstance(argument, tuple) else ())
        if name.startswith(("STORE_", "DELETE_")) and name != "DELETE_FAST":
            self._write(operands[_TARGETS[name]] if name in _TARGETS else value_of(OUTSIDE), *operands[:1])
        elif name in ("RETURN_VALUE", "YIELD_VALUE"):
            self.returns |= operands[0].origins
        return Value(any_of(operands).origins) if operands else value_of(OUTSIDE)

    def _write(self, target: Value, *stored: Value, **details: Any) -> None:
        self.mutates = True
        self.writes |= {Write(origin, self._line, **details) for origin in target.origins}
        if target.origins & {CONTAINER, HELD}:
            self._held |= any_of(stored).origins

    def _attribute(self, owner: Value, name: str) -> Value:
        self.attributes.add(name)
        if names.writes_receiver(name):  # here and not at the call, which may come under another name
            self._write(owner.receiver)
        if name in ("shape", "size", "ndim"):
            return Value(name=name)
        origins = owner.origins if names.writes_receiver(name) else owner.part.origins
        if ARGUMENT in origins and name not in names.LENDING:
            origins |= {OUTSIDE}
        return Value(origins, owner.root, name)

    def _call(self, operation: str, operands: Stack) -> Value:
        # Before Python 3.13 the first may be an empty slot, which is named like the global loaded with it.
        first, second = operands[:2]
        callee = first if first.name and second.name in ("", _NESTED) else second
        keywords, self._keywords = operands.pop().keywords if operation == "CALL_KW" else self._keywords, ()
        given, name = operands[2:], callee.name
        named = dict(zip(keywords[::-1], given[::-1], strict=False))
        outputs = [named[keyword] for keyword in ("out", "output") if keyword in named]
        if operation == "CALL_FUNCTION_EX" and any("out" in c for c in self._constant_keys()):
            outputs.append(value_of(OUTSIDE))
        is_function = bool(callee.root) and (names.is_torch_update(name) or any(map(names.overwrites, named)))
        if name in names.WRITES_FIRST_ARGUMENT or is_function:
            outputs += given[:1]
        if any(map(names.overwrites, named)):
            outputs.append(callee.receiver)
        for output in outputs:
            self._write(output.part)
        if callee.root and name in names.OPERANDS:
            for output in given[names.OPERANDS[name] : len(given) - len(named)]:
                self._write(output, callee=callee.root)
        if name in names.CONTAINERS or (names.writes_receiver(name) and callee.origins & {CONTAINER, HELD}):
            self._held |= any_of(given).origins
        result = value_of(Origin(RESULT, callee.root))
        if name in names.CONTAINERS or name == _NESTED:
            return value_of(CONTAINER, *(result.origins if name == _NESTED else ()))
        if name in names.LENDING or "copy" in named:
            return any_of([*given, result if callee.root == name else callee.receiver]).part
        return any_of([result, *outputs])

    def _constant_keys(self) -> list[tuple[Any, ...]]:
        """Those of dictionaries, which is how keywords are passed beside *args or **keywords."""
        return [value if isinstance(value, tuple) else (value,) for value in self.code.co_consts]


def _pushes(name: str, change: int) -> int:
    """How many values an instruction leaves, given by how many it changes the stack."""
    if name.startswith(_PUSHES_NOTHING):
        return 0
    if name.startswith(_TAKES_NOTHING):
        return max(change, 0)
    return change + 1 if name.startswith(_TAKES_ONE) else max(change, 1)
