"""Damage to a file: to its bytes, its words, its lines and its binary numbers."""

import re
import struct

_TEXT = (
    "0 -0 1 -1 2 3 255 256 65536 2147483647 2147483648 4294967295 9223372036854775807 9223372036854775808 "
    "99999999999999999999999 1e308 -1e308 1e999 1e-320 3e38 1e200 0.5 1,5 1.234,5 nan inf -inf 0x10 1_0 "
    'true null x z nx rgb _ "" " \' [ ] [] {} { ( ) , ; : = / // # \\ - + . e * ^ ` < ! \0 \x0b \x1a \x1c '
    "\x85 \xa0 \u2028 \ufeff \xb2 \u0663 \u2212 \xe9 \\ud800 \\u0000 1979-05-27"
)
_WORDS = [*_TEXT.encode().split(b" "), b" ", b"\t", b"\n", b"\r", b"", b"9" * 400, b"9" * 5000, b"\xff"]
_NUMBERS = [
    *(struct.pack("<d", value) for value in (0, -1, 1e308, 1e-320, float("nan"), float("inf"))),
    *(struct.pack("<f", value) for value in (3e38, float("nan"), float("inf"))),
    *(
        value.to_bytes(size, "little")
        for size in (1, 2, 4, 8)
        for value in (0, 1, 3, 256**size - 1, 256**size // 2 - 1, 256**size // 2)
    ),
]
_WORD = re.compile(rb"[\w.+-]+|[^\w\s]")


def _mutated_once(content, rng, most_copies):
    at = min(rng.randint(0, len(content)), rng.randint(0, 2 * len(content)))  # headers matter most
    parts = list(rng.choice([_WORD, _WORD, re.compile(rb".+\n?")]).finditer(content))
    (start, end), other = (rng.choice(parts).span(), rng.choice(parts)[0]) if parts else ((0, 0), b"")
    word, number, copies = rng.choice(_WORDS), rng.choice(_NUMBERS), int(most_copies ** rng.random())
    return rng.choice(
        [
            lambda: content[:start] + word + content[end:],
            lambda: content[:start] + word + content[end:],
            lambda: content[:start] + other + content[end:],
            lambda: content[:start] + other + content[start:],
            lambda: content[:start] + content[end:],
            lambda: (
                content[:start] + content[start:end] * (4 * copies // (4 + end - start) + 2) + content[end:]
            ),
            lambda: content[:start] + word[:4] * copies + content[start:],
            lambda: content.replace(other, word[:30]) if other else content,
            lambda: content[:at] + word + content[at:],
            lambda: content[:at] + number + content[at + len(number) :],
            lambda: content[:at] + rng.randbytes(1) + content[at + 1 :],
            lambda: content[:at],
        ]
    )()


def mutated(content, rng, most_copies=3000):
    """`rng` is a random.Random. A part may be repeated up to `most_copies` times."""
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        content = _mutated_once(content, rng, most_copies if len(content) < 10_000 else 1)
    return content
