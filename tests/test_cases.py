"""The inputs that break other tools. Tests start with their case's name: try `pytest -k test_p4_`."""

import re
from pathlib import Path

CASES = {
    "P1": "Too few matches within the gate: no_correspondences, and the start is kept",
    "P2": "An iteration limit is no convergence, unless nothing has to move",
    "P3": "The unit of length changes nothing",
    "P4": "Map coordinates lose no precision, and FP32 that has lost it is warned of",
    "P5": "NaN, infinity and bad normals are dropped and counted, and rows keep their numbers",
    "P6": "Piles, repeats, strays and far-apart halves neither slow nor bias the pose",
    "P7": "Tiny or transposed clouds, huge voxels and poses that are not rigid are named",
    "P8": "align gives the best proper rotation, and calls a line degenerate",
    "P9": "A shape that slides is degenerate and stays put, until a lock or a prior holds it",
    "P10": "Unrelated clouds, false minima and mixed units never succeed",
    "P11": "The search finds any rotation, and lists the poses of a symmetric shape",
    "P12": "A scale is recovered, and a collapse is no success",
    "P13": "Ground that has moved does not pull the stable ground",
    "P14": "The covariance holds the truth as often as it claims",
    "S1": "An ill-conditioned problem is as accurate as by QR, or fails",
    "S2": "A start on a bound leaves it, and equal bounds fix a parameter",
    "S3": "Only undetermined parameters have infinite variance",
    "S4": "Unequal scales and FP32 data are solved, and a constant residual is named",
    "S5": "NaN is an error at the start, and a rejected step later",
    "S6": "Bad items change no other item of a batch",
    "S7": "Rotations and their derivatives are right from 0 to pi, for q and -q",
    "S8": "Branches and changing globals give the right answer or a refusal",
    "G1": "The cost is half of g2o's chi-squared",
    "G2": "Missing vertices, huge ids, FIX, comments and any line ending are read and kept",
    "G3": "A bad line is named by its number",
    "G4": "Separate parts are named and anchored",
    "G5": "A graph needs no start, and a long chain no options",
    "G6": "A robust solve rejects and lists false closures",
    "F1": "A missing, cut or boastful file is named, and takes no memory",
    "F2": "Files and printed poses keep every digit of map coordinates",
    "F3": "Fields keep their values and types, or are named as lost",
    "F4": "A LAS file that moves far gets a new offset at the same resolution",
    "F5": "An input is never overwritten, and a failed write leaves the earlier file",
    "F6": "Scans come in natural order, and a broken one fails alone",
    "D1": "torch's global settings neither matter nor change",
    "D2": "Sizes at the edges of launches are right to the last element",
    "D3": "Separate processes give the same bits",
    "D4": "Streams, threads and forks are honoured",
    "D5": "Builds survive kills, races, damaged caches and a missing compiler",
    "D6": "New sizes compile nothing and keep no memory, and large batches go in chunks",
    "D7": "Ctrl-C stops a solve, and the next one works",
}


def test_every_case_has_tests_and_every_such_test_a_case():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.rglob("test_*.py"))
    assert {name.upper() for name in re.findall(r"^def test_([a-z]\d+)_", sources, re.MULTILINE)} == set(
        CASES
    )
