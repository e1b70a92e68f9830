"""Loading torch, which takes most of a short command's time."""

import atexit
import gc
import sys
from importlib import import_module


def load_torch() -> None:
    """Call it once the input is checked, so that a mistake is reported at once.

    torch makes hundreds of thousands of objects that live as long as the process. The garbage collector
    is kept from walking them while they are made, afterwards, and at exit.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        import_module("torch")
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
