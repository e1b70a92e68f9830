"""Whether a call does more than compute its result, decided without making the call.

`bytecode` finds what one function's code writes to, `survey` follows everything that the function can reach,
and `names` has what is known of the libraries, whose code is not read.
"""

from gpusolve.optimize.tracing.effects.names import LENDING, is_library
from gpusolve.optimize.tracing.effects.summary import summary_of
from gpusolve.optimize.tracing.effects.survey import Survey, closure_of

__all__ = ["LENDING", "Survey", "closure_of", "is_library", "summary_of"]
