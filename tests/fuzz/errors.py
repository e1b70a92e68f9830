"""Tells a refusal that was written for users from an error that escaped a library."""

import dis
from pathlib import Path

import gpusolve


def is_deliberate(error):
    """Whether a raise statement of ours began it, below any that only put a name in front."""
    while (inner := error.__context__) and str(error).endswith(f": {inner}"):
        error = inner
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    is_ours = Path(code.co_filename).is_relative_to(Path(gpusolve.__file__).parent)
    return is_ours and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
