"""What this machine offers, and whether a registration comes out right on each of its devices."""

import platform
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.outcome import Outcome, describe_error, plain
from gpusolve.runtime import describe

_TOLERANCE = 0.005  # a fifth of the spacing of the test scene's points


def examine(only: str | None) -> Outcome:
    """Describe the machine, and test every usable device, or `only` that one."""
    machine = describe()
    usable = ["cpu"] if machine["cpu"]["compiler"] else []
    usable += [card["device"] for card in machine["cuda"]]
    tests = [_self_test(device) for device in (usable if only is None else [only])]
    failed = [test["device"] for test in tests if not test["success"]]
    if not tests:
        status, message = (
            "no_device",
            "There is no GPU, and the CPU needs a C++ compiler: install g++ or clang++.",
        )
    elif failed:
        status, message = "self_test_failed", f"The self-test failed on {', '.join(failed)}."
    else:
        status, message = "ok", f"The self-test passed on {', '.join(test['device'] for test in tests)}."
    record = {
        "success": status == "ok",
        "status": status,
        "message": message,
        "gpusolve": gpusolve.__version__,
        "python": platform.python_version(),
        **describe(),  # again, since the tests fill the cache
        "self_tests": tests,
    }
    return Outcome.of(plain(record), _summarize(record))


def _self_test(device: str) -> dict[str, Any]:
    """Register two independent samples of a hilly surface, and compare with the motion between them."""
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 2, 6000))
    truth, target = np.stack([x, y, 0.3 * np.sin(3 * x) * np.cos(4 * y + x)], axis=-1)
    cosine, sine = np.cos(0.04), np.sin(0.04)
    source = truth @ np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]) + [0.04, -0.03, 0.02]
    try:
        result = gpusolve.register(source, target, device=device)
    except RuntimeError as error:
        return {"device": device, "success": False, "message": describe_error(error)}
    distance = np.linalg.norm(result.apply(source) - truth, axis=1).max()
    message = f"points land within {distance:.1e} of the truth" if result.success else result.message
    return {"device": device, "success": bool(result.success and distance < _TOLERANCE), "message": message}


def _summarize(record: dict[str, Any]) -> list[tuple[str, str]]:
    cpu, cache = record["cpu"], record["cache"]
    cards = [
        (card["device"], f"{card['name']}, {card['architecture']}, {card['memory'] / 2**30:.0f} GiB")
        for card in record["cuda"]
    ]
    return [
        *((name, record[name]) for name in ("gpusolve", "python", "torch")),
        ("cpu", f"{cpu['threads']} threads, {cpu['compiler'] or 'no C++ compiler: install g++ or clang++'}"),
        *(cards or [("cuda", "no device")]),
        ("nvrtc", record["nvrtc"] or "not found"),
        ("cache", f"{cache['path']}, {cache['modules']} modules, {cache['bytes'] / 2**20:.1f} MiB"),
        *(
            (f"test on {test['device']}", f"{'passed' if test['success'] else 'FAILED'}: {test['message']}")
            for test in record["self_tests"]
        ),
    ]
