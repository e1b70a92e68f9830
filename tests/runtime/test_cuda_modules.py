"""Every kernel compiles for the GPU, which takes no GPU."""

import pytest
import torch

from gpusolve.optimize.tracing import Data, trace_model
from gpusolve.registration.icp import FACTORS
from gpusolve.runtime.nvrtc import CudaCompiler, nvrtc_version
from gpusolve.runtime.sources import CSRC, declarations
from gpusolve.runtime.target import build
from gpusolve.solver import SE3, Euclidean
from gpusolve.solver.tracing import Argument, plus_source, trace

PLAIN = [{}]
REAL = [{"Real": "float"}, {"Real": "double"}]
POINTS = [{**real, "kDimension": 3} for real in REAL]
POSES = [{**points, "kScaled": scaled} for scaled, points in enumerate(POINTS)]
RIGID = [{**points, "kScaled": 0} for points in POINTS]
ANY_POINTS = [*POINTS, {"Real": "float", "kDimension": 1}, {"Real": "double", "kDimension": 8}]
KEYS = [{"kDimension": dimension, "kKeyWords": words} for dimension, words in ((1, 1), (3, 1), (8, 2))]
METRICS = [
    {"Real": real, "kDimension": columns, "Metric": metric}
    for metric, columns, real in (
        ("Euclidean", 1, "float"),
        ("Euclidean", 8, "double"),
        ("SE3", 7, "float"),
        ("R2S1", 3, "double"),
        ("Dubins", 6, "float"),
    )
]
SEARCHES = [{**metric, "kKeyWords": 2, "kSharesQueries": shares} for shares in (1, 0) for metric in METRICS]
TILES = [
    dict(zip(("Real", "kTile", "kRows", "kEliminated", "kHasEliminated"), shape, strict=True))
    for shape in (("double", 6, 6, 1, 0), ("float", 1, 0, 1, 0), ("float", 9, 2, 3, 1))
]
POSE = Argument((7,), SE3(), True)
MODEL = trace_model(lambda p, x: p[0] * (-p[1] * x).exp(), 2, [Data(torch.ones(1, 9), is_tensor=True)])
FITS = [
    {
        **dict.fromkeys(("kHasObserved", "kIsRobust", "kIsCareful", "kHasBounds", "kSigmas"), switch),
        **dict.fromkeys(("Real", "Observed", "Sigma"), real),
        "RESIDUAL": MODEL.source,
        "INPUTS": "INPUT(0, 2, 1, float, 1)",
        "kSampleStride": 1,
        "kUnknowns": 2,
    }
    for switch, real in ((0, "double"), (1, "float"))
]
FOR_THE_CPU_ONLY = {
    "linear/supernodal.h",
    "linear/supernodal_inverse.h",
    "linear/symbolic.h",
    "optimize/called.h",
    "optimize/groups.h",
}
VARIANTS = {
    "kernels/fold.h": REAL,
    "kernels/permute.h": [{"kElementBytes": size} for size in (1, 2, 4, 8, 16)],
    "kernels/transform.h": REAL,
    "kernels/transform_gradient.h": REAL,
    "kernels/vector.h": REAL,
    "linear/cg.h": REAL,
    "linear/dense.h": REAL,
    "linear/block_jacobi.h": TILES,
    "linear/fill.h": PLAIN,
    "linear/grouping.h": PLAIN,
    "linear/multilevel.h": TILES[:2],
    "linear/ordering.h": PLAIN,
    "linear/reduction.h": TILES,
    "linear/selected_inverse.h": TILES[:2],
    "linear/sparse_cholesky.h": TILES,
    "linear/structure.h": PLAIN,
    "neighbors/build.h": [*ANY_POINTS, {"Real": "float", "kDimension": 7, "kKeyWords": 2}],
    "neighbors/distances.h": METRICS,
    "neighbors/encode.h": METRICS,
    "neighbors/faces.h": PLAIN,
    "neighbors/feet.h": [{"Real": "float", "kDimension": 6}],
    "neighbors/winding.h": PLAIN,
    "neighbors/nearest.h": [{**search, "kListSize": size} for search in SEARCHES for size in (1, 32)],
    "neighbors/paths.h": [{**real, "kDimension": 6, "Metric": "Dubins"} for real in REAL],
    "neighbors/queries.h": SEARCHES,
    "neighbors/sort.h": KEYS,
    "neighbors/survey.h": KEYS,
    "optimize/influence.h": PLAIN,
    "optimize/parts.h": [{**fit, "kRoom": 1024} for fit in FITS],
    "optimize/tables.h": FITS,
    "optimize/whole.h": FITS,
    "registration/advance.h": [
        {**fit, "MANIFOLD": plus_source(Euclidean(6 + fit["kScaled"])), "kSmallSize": 6 + fit["kScaled"]}
        for fit in POSES
    ],
    "registration/align.h": [{**fit, "Factor": "PointToPoint", "kIsRobust": fit["kScaled"]} for fit in POSES],
    "registration/align_start.h": POSES,
    "registration/crowds.h": POINTS,
    "registration/gradients/adjoint.h": [
        {**POSES[scaled], "Factor": factor, "Matches": matches}
        for scaled, factor, matches in (
            (0, "Gicp", "SurfelMatches"),
            (1, "SymmetricPlane", "SurfelMatches"),
            (0, "PointToPlane", "SurfelMatches"),
            (1, "PointToPoint", "RowMatches"),
        )
    ],
    "registration/gradients/centroids.h": [{**fit, "Factor": "PointToPoint"} for fit in POSES],
    "registration/gradients/preparation.h": POINTS,
    "registration/gradients/rest.h": POSES[:1],
    "registration/icp.h": [{**fit, "Factor": factor} for fit in POSES for factor in FACTORS.values()],
    "registration/examine.h": [{**fit, "Factor": "Gicp"} for fit in POSES],
    "runtime/mail.h": PLAIN,
    "registration/icp_start.h": POSES,
    "registration/verdict.h": [
        {**fit, "Factor": factor} for fit, factor in zip(POSES, ("Gicp", "PointToPoint"), strict=True)
    ],
    "registration/weighing.h": POINTS,
    "registration/many/joint.h": RIGID,
    "registration/many/likeness.h": POINTS,
    "registration/many/markers.h": RIGID,
    "registration/many/ties.h": RIGID,
    "registration/normals.h": POINTS,
    "registration/search/consistency.h": PLAIN,
    "registration/search/keypoints.h": POINTS,
    "registration/search/matching.h": PLAIN,
    "registration/search/polish.h": PLAIN,
    "registration/search/spacing.h": POINTS,
    "registration/surface_tree.h": POINTS,
    "registration/thin.h": [{**points, "kHasNormals": given} for points in POINTS for given in (0, 1)],
    "solver/dense_steps.h": [
        {"MANIFOLD": plus_source(manifold), "kSmallSize": size}
        for manifold, size in ((SE3(), 6), (SE3(), 0), (Euclidean(1), 8))
    ],
    "solver/information.h": PLAIN,
    "solver/parameters.h": [
        {"MANIFOLD": plus_source(SE3()), "FLAT": "-1, -1, -1, -1, -1, -1"},
        {"MANIFOLD": plus_source(Euclidean(2)), "FLAT": "0, 1"},
    ],
    "solver/residuals.h": [
        {
            "RESIDUAL": trace(lambda a, b: (a.inverse() @ b).log(), (POSE, POSE)).source,
            "ARGUMENTS": "Argument<0, 0, 7, 0, 6>, Argument<1, 7, 7, 6, 6>",
        }
    ],
    "solver/sparse_steps.h": PLAIN,
}


def test_every_header_with_kernels_is_listed():
    headers = (path.relative_to(CSRC).as_posix() for path in CSRC.rglob("*.h"))
    assert set(filter(declarations, headers)) == set(VARIANTS) | FOR_THE_CPU_ONLY


@pytest.mark.skipif(nvrtc_version() is None, reason="NVRTC is not installed")
@pytest.mark.parametrize("header", VARIANTS)
def test_nvrtc_compiles(header):
    first, *others = VARIANTS[header]
    for architecture, macros in [("sm_75", first), ("sm_90", first), *(("sm_90", other) for other in others)]:
        binary = build(CudaCompiler(architecture), header, macros).read_bytes()
        assert all(f"launch_{kernel.name}".encode() in binary for kernel in declarations(header))
