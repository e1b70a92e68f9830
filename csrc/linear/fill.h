// From an order to the pattern of the factor, and to the list of its tile products.
#include "linear/elimination_graph.h"

// Inverts the order, and counts each column's tiles and products, ready for a running sum over both rows.
GS_KERNEL(256)
void rank_nodes(Block block, Ordering o, Elimination e, const Index* order) {
  block.for_each(o.nodes, [&](Index k) {
    const Index tiles = k < e.eliminated ? o.vertices[order[k]].degree : 0;
    e.rank[order[k]] = k;
    e.starts[k + 1] = tiles, e.starts[o.nodes + 1 + k] = tiles * (tiles + 1) / 2;
    if (k == 0) e.starts[0] = 0;
  });
}

// Lists the rows of each column, ascending; and its products, each under a key that sorts by round and
// target.
GS_KERNEL(224)
void list_columns(Block block, Ordering o, Elimination e, const Index* order, Index* keys, Index* pairs) {
  GS_SHARED int ranks[Team::in_block_of(224)][kMostDegree];
  const Grid grid{block, &o.tally->gate};
  grid.for_each_team(e.eliminated, [&](Index k, Team team) {
    const Vertex vertex = o.vertices[order[k]];
    int* own = ranks[team.index];
    for (Index i : team.lanes(0, vertex.degree)) own[i] = e.rank[o.pool[vertex.start + i]];
    team.sync();
    for (Index i : team.lanes(0, vertex.degree)) {
      int before = 0;
      for (int other = 0; other < vertex.degree; ++other) before += own[other] < own[i];
      e.rows[e.starts[k] + before] = own[i], e.column_of[e.starts[k] + before] = k;
    }
  });
  grid.for_each_team(e.starts[o.nodes], [&](Index above, Team team) {
    const Index k = e.column_of[above], end = e.starts[k + 1], left = end - above;
    const Index first = e.starts[o.nodes + 1 + k] - e.starts[o.nodes] - left * (left + 1) / 2 - above;
    const Index key = (o.round_of[order[k]] * o.nodes + e.rows[above]) * o.nodes;
    for (Index below : team.lanes(above, end))
      keys[first + below] = key + e.rows[below], pairs[first + below] = below << 32 | above;
  });
}

GS_KERNEL(256)
void list_products(Block block, Elimination e, Index count, const Index* keys, const Index* order,
                   const Index* pairs) {
  block.for_each(count, [&](Index i) {
    const int below = pairs[order[i]] >> 32, above = pairs[order[i]] & 0xffffffff;
    e.products[i] = {below, above, place_of(e, e.rows[below], e.rows[above]),
                     i == 0 || keys[i] != keys[i - 1]};
  });
}
