// Groups of neighbouring nodes, for a coarser level: seeds at least three links apart, each with the nodes
// up to two links from it (Bell, Dalton and Olson's distance-2 independent set).
#include "linear/tile_graph.h"
#include "neighbors/sampling.h"
#include "runtime/grid.h"

// `marks` has two rows of work space, and `counts`, which is zero on entry, a gate and a counter.
GS_KERNEL(256)
void find_seeds(Block block, TileGraph graph, Key* marks, Index* counts, int* is_seed) {
  constexpr Key kSeed = ~Key(0), kCovered = 0;
  const Grid grid{block, (Key*)counts};
  Key* nearby = marks + graph.nodes;
  const auto highest_around = [&](const Key* values, Index node) {
    Key highest = 0;
    for (Index at = graph.starts[node]; at < graph.starts[node + 1]; ++at)
      highest = greatest(highest, values[graph.columns[at]]);
    return highest;
  };
  grid.for_each(graph.nodes, [&](Index node) {
    const bool is_alone = graph.starts[node + 1] - graph.starts[node] == 1;
    marks[node] = is_alone ? kCovered : Key(scrambled(node)) << 31 | (node + 1);
    is_seed[node] = false;
  });
  for (Index waiting = -1; counts[1] != waiting;) {
    waiting = counts[1];
    grid.for_each(graph.nodes, [&](Index node) { nearby[node] = highest_around(marks, node); });
    grid.for_each(graph.nodes, [&](Index node) {
      if (marks[node] == kSeed || marks[node] == kCovered) return;
      const Key highest = highest_around(nearby, node);
      if (highest == marks[node])
        marks[node] = kSeed, is_seed[node] = true;
      else if (highest == kSeed)
        marks[node] = kCovered;
      else
        add_to(counts[1], Index(1));
    });
  }
}

// Puts the nodes at one distance from a seed into its group. `seeds_up_to` is the running sum of is_seed.
// A node with no links gets the number of groups, for none.
GS_KERNEL(256)
void join_groups(Block block, TileGraph graph, const Index* seeds_up_to, int distance, int* groups,
                 int* distances) {
  constexpr int kNotJoined = 3;
  block.for_each(graph.nodes, [&](Index node) {
    if (distance == 0) {
      const bool is_seed = seeds_up_to[node] > (node ? seeds_up_to[node - 1] : 0);
      groups[node] = is_seed ? seeds_up_to[node] - 1 : seeds_up_to[graph.nodes - 1];
      distances[node] = is_seed ? 0 : kNotJoined;
    }
    if (distances[node] != kNotJoined || distance == 0) return;
    for (Index at = graph.starts[node]; at < graph.starts[node + 1]; ++at) {
      const int other = graph.columns[at];
      if (distances[other] != distance - 1) continue;
      groups[node] = groups[other], distances[node] = distance;
      return;
    }
  });
}

// The coarse tile that each tile adds to, as in structure.h; one more key at the end stands for none.
GS_KERNEL(256)
void coarse_keys(Block block, TileGraph graph, const int* groups, Index count, int* rows, Index* keys) {
  block.for_each(graph.nodes, [&](Index node) {
    for (Index at = graph.starts[node]; at < graph.starts[node + 1]; ++at)
      rows[at] = node, keys[at] = least(groups[node] * count + groups[graph.columns[at]], count * count);
    if (node == 0) keys[graph.starts[graph.nodes]] = count * count;
  });
}
