"""From a vectorised function to a Model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from gpusolve.optimize.tracing.capture import TOO_LARGE, Capture, Memory, lift
from gpusolve.optimize.tracing.effects import Survey
from gpusolve.optimize.tracing.expressions import PARAMETERS, Kind, Scalar, Stack
from gpusolve.optimize.tracing.inputs import NUMBERS
from gpusolve.optimize.tracing.kernel import generated
from gpusolve.optimize.tracing.lowering import lowered
from gpusolve.optimize.tracing.stand_ins import LazyArray
from gpusolve.optimize.tracing.substitutes import needs_substitutes, substituted
from gpusolve.optimize.tracing.unrolling import nested
from gpusolve.solver.tracing import TraceError, graph, refusals, session
from gpusolve.solver.tracing.graph import GraphTooLarge, leaves, remembered
from gpusolve.solver.tracing.tracer import lock


class Data(NamedTuple):
    """An array argument that the function sees as a stand-in.

    If that fails and all items share the data, the function is given the numbers. `is_tensor` says in which
    form, and must match a plain call: `x.std()`, for one, differs between NumPy and torch.
    """

    values: torch.Tensor  # (items or 1, *shape of one item)
    is_tensor: bool = False


class Model(NamedTuple):
    source: str  # the struct Residual of one sample, which reads the parameters and then each row of `inputs`
    size: int  # outputs per sample
    samples: int  # 1 if the function was unrolled
    shape: tuple[int, ...]  # of the function's result for one item
    strides: tuple[int, int]  # output k of sample s is element k * strides[0] + s * strides[1] of the result
    inputs: tuple[torch.Tensor, ...]  # each (items or 1, width, samples or 1), on its own device and type
    # From parameters (b, count) and the inputs of those items to (b, size * samples), twice differentiably.
    evaluate: Callable[[torch.Tensor, Sequence[torch.Tensor]], torch.Tensor]


def trace_model(function: Callable[..., Any], count: int, arguments: Sequence[Any] = ()) -> Model:
    """Traces `function(parameters, *arguments)`, or raises TraceError.

    An argument is a Data, a tuple, list or dictionary that holds some, or anything else, passed as it is.
    """
    data: list[Data] = []
    others: list[Any] = []
    nested(lambda value: (data if isinstance(value, Data) else others).append(value), tuple(arguments))
    survey = Survey(function, others)
    if survey.refusal:
        raise survey.refusal
    for values, is_tensor in data:
        survey.note_array(values, is_tensor)
    with lock:
        try:
            for attempt in _attempts(survey, data):
                capture = Capture(count, survey, attempt.unrolls_data)
                try:
                    return _traced(capture, attempt, function, arguments)
                except TraceError as error:
                    refusal = error
                except GraphTooLarge:
                    refusal = refusals.at_function(survey.entry, TOO_LARGE)
                if not capture.numbers_may_help and not attempt.real:
                    break
            raise refusal
        finally:
            if session.current is None:
                graph.trim()


class _Attempt(NamedTuple):
    substitutes: bool
    real: Sequence[Data] = ()  # given as numbers
    unrolls_data: bool = True


def _attempts(survey: Survey, data: list[Data]) -> Iterator[_Attempt]:
    """Work on plain numbers is better done by NumPy or torch than unrolled, so that is tried first."""
    # An update would change the caller's numbers, and NumPy would drop their history.
    shared = [item for item in data if item.values.shape[0] == 1 and not survey.updates_arguments]
    shared = [item for item in shared if item.is_tensor or not item.values.requires_grad]
    substitutes = needs_substitutes(survey)
    fills_arrays = substitutes and survey.mutates
    if shared or fills_arrays:
        yield _Attempt(substitutes, unrolls_data=False)
    if shared:
        yield _Attempt(substitutes, shared)
    if fills_arrays:  # its np.zeros may be meant for plain numbers
        yield _Attempt(False, shared)
    yield _Attempt(substitutes)


@remembered
def _parameters(count: int) -> Stack:
    return Stack([Scalar(node, Kind.REAL, PARAMETERS) for node in leaves("input", 0, count)])


def _traced(
    capture: Capture, attempt: _Attempt, function: Callable[..., Any], arguments: Sequence[Any]
) -> Model:
    inputs = capture.reader.inputs
    copies: dict[int, Any] = {}

    def presented(value: Any) -> Any:
        if not isinstance(value, Data):
            return substituted(value, copies) if attempt.substitutes else value
        if not any(value is item for item in attempt.real):
            return LazyArray(capture.stored(value.values), Memory(is_locked=True))
        numbers = value.values[0] if value.is_tensor else value.values.numpy(force=True)[0]
        capture.survey.note_array(numbers, value.is_tensor)
        return numbers

    def call() -> Model:
        parameters = LazyArray(_parameters(inputs.count), Memory(is_locked=True))
        result = lift(presented(function)(parameters, *nested(presented, tuple(arguments))))
        if not result.size:
            raise ValueError("the function's result is empty")
        capture.numbers_may_help = False
        found, tensors = lowered(result, capture.reader)
        rows = [inputs.rows[leaf - inputs.count] for leaf in found.order]
        if found.samples > 1:
            varies = [bool(row.runs) for row in rows]
        else:  # as for more samples, so that the source is the same
            varies = [row.array != NUMBERS and inputs.arrays[row.array].dim() > 1 for row in rows]
        source = generated(found.outputs, inputs.count, found.order, tuple(varies))
        if not source:
            raise GraphTooLarge
        size = len(found.outputs)
        return Model(source, size, found.samples, result.shape, found.strides, tensors, found.evaluate)

    return capture.run(capture.survey.entry, call)
