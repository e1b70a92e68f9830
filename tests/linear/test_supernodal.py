"""The CPU's order and panels, on graphs of many shapes, against a plain symbolic factorisation."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve.linear.supernodal import Panels
from gpusolve.runtime import records_in


def links(shape, nodes, rng):
    own = np.arange(nodes)
    if shape == "grid":
        side = int(np.sqrt(nodes))
        return np.r_[np.c_[own, own + 1][(own + 1) % side > 0], np.c_[own, own + side]] % nodes
    if shape == "cliques":
        return np.argwhere(own[:, None] // 7 == own // 7)
    if shape == "hubs":
        return np.r_[np.c_[own, own % 2], np.c_[own, 0 * own], rng.integers(nodes, size=(nodes // 3, 2))]
    return rng.integers(nodes, size=({"forest": nodes // 2, "tangle": 3 * nodes}[shape], 2))


def analysed(pairs, nodes, most_width=5, most_products=np.inf):
    keys = np.unique(np.r_[pairs.max(axis=1) * nodes + pairs.min(axis=1), np.arange(nodes) * (nodes + 1)])
    return Panels(torch.from_numpy(keys), nodes, most_width, most_products)


@settings(max_examples=60)
@given(
    shape=st.sampled_from(["grid", "cliques", "hubs", "forest", "tangle"]),
    nodes=st.integers(1, 400),
    seed=st.integers(0, 99),
)
def test_panels_hold_all_the_fill_and_tasks_follow_their_sources(shape, nodes, seed):
    pairs = links(shape, nodes, np.random.default_rng(seed))
    found = analysed(pairs, nodes)
    arrays = found.supernodes.members
    assert sorted(arrays["rank"]) == list(range(nodes))

    filled, stored = np.eye(nodes, dtype=bool), np.zeros((nodes, nodes), bool)
    filled[tuple(np.sort(arrays["rank"][pairs])[:, ::-1].T)] = True
    for column in range(nodes):
        below = column + np.flatnonzero(filled[column:, column])
        filled[np.ix_(below, below)] = True
    tasks = records_in(arrays["tasks"], "Task")[: found.tally["tasks"]]
    panels, is_done = records_in(arrays["panels"], "Panel"), np.zeros(found.tally["panels"], bool)
    for at in (at for task in tasks for at in range(task["first"], task["last"])):
        panel = panels[at]
        updates = records_in(arrays["updates"], "Update")[
            panel["first_update"] : panels[at + 1]["first_update"]
        ]
        assert is_done[updates["source"]].all() and not is_done[at]
        is_done[at] = True
        rows = arrays["rows"][panel["first_row"] :][: panel["height"]]
        stored[np.ix_(rows, rows[: panel["width"]])] = True
    assert is_done.all()
    assert stored[np.tril(filled)].all()


def test_a_tree_gets_no_fill_and_a_grid_far_less_than_its_band():
    rng, own = np.random.default_rng(0), np.arange(1, 2500)
    assert analysed(np.c_[own, rng.integers(own)], 2500, most_width=1).tally["tiles"] == 2 * 2500 - 1
    assert analysed(links("grid", 2500, rng), 2500, most_width=1).tally["tiles"] < 2500 * 50 / 2


def test_the_search_gives_up_at_its_budget():
    pairs = links("tangle", 2000, np.random.default_rng(0))
    products = analysed(pairs, 2000).products
    assert analysed(pairs, 2000, most_products=products).products == products
    assert analysed(pairs, 2000, most_products=products / 10).products == np.inf
