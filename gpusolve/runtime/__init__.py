"""Compiles, caches, launches and replays the kernels in `csrc/`, on the CPU and on the GPU."""

from gpusolve.runtime.arrays import (
    FLOATS,
    Array,
    as_array,
    as_doubles,
    as_tensor,
    check_fits,
    free_bytes,
    home_of,
    is_shareable,
    to_home,
)
from gpusolve.runtime.cache import BuildError
from gpusolve.runtime.channel import TeamError
from gpusolve.runtime.collective import collective
from gpusolve.runtime.cpu import on_one_thread
from gpusolve.runtime.devices import CPU, DeviceLike, choose_device, describe, has_compiler, target_for
from gpusolve.runtime.mail import Delivered, Mail, clear_deliveries, collect_mail, post_mail
from gpusolve.runtime.module import C_TYPES, Kernel, Replay, in_order, load, seconds_spent_building
from gpusolve.runtime.records import (
    Records,
    addresses,
    as_record,
    as_records,
    copy_records,
    joined,
    on_device,
    record,
    records_in,
    size_of,
    zeroed_records,
)
from gpusolve.runtime.shortage import OutOfMemoryError, if_out_of_memory, released_when_short
from gpusolve.runtime.sources import constant, record_type
from gpusolve.runtime.team import Distributed, Team, is_under_torchrun
from gpusolve.runtime.transfer import (
    MOST_BYTES_FOR_ONE_THREAD,
    clear,
    mailbox,
    receive,
    send,
    send_joined,
    send_together,
)

__all__ = [
    "CPU",
    "C_TYPES",
    "FLOATS",
    "MOST_BYTES_FOR_ONE_THREAD",
    "Array",
    "BuildError",
    "Delivered",
    "DeviceLike",
    "Distributed",
    "Kernel",
    "Mail",
    "OutOfMemoryError",
    "Records",
    "Replay",
    "Team",
    "TeamError",
    "addresses",
    "as_array",
    "as_doubles",
    "as_record",
    "as_records",
    "as_tensor",
    "check_fits",
    "choose_device",
    "clear",
    "clear_deliveries",
    "collect_mail",
    "collective",
    "constant",
    "copy_records",
    "describe",
    "free_bytes",
    "has_compiler",
    "home_of",
    "if_out_of_memory",
    "in_order",
    "is_shareable",
    "is_under_torchrun",
    "joined",
    "load",
    "mailbox",
    "on_device",
    "on_one_thread",
    "post_mail",
    "receive",
    "record",
    "record_type",
    "records_in",
    "released_when_short",
    "seconds_spent_building",
    "send",
    "send_joined",
    "send_together",
    "size_of",
    "target_for",
    "to_home",
    "zeroed_records",
]
