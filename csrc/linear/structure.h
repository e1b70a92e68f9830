// Index work, once for each problem: which nodes the residual blocks use, and which pairs of uses meet.
#include "linear/jacobian.h"

// One argument of a kind: its parameter block in each residual block becomes `width` consecutive nodes.
// `places` numbers the free parameter blocks and is negative for the others; null if all are free.
GS_KERNEL(256)
void number_nodes(Block block, Index count, const int* blocks, const int* places, Index first_node,
                  Index width, Index none, int* nodes, Index stride) {
  block.for_each(count, [&](Index i) {
    const int place = places ? places[blocks[i]] : blocks[i];
    for (Index k = 0; k < width; ++k)
      nodes[i * stride + k] = place < 0 ? none : first_node + place * width + k;
  });
}

// Uses that share an eliminated node, or else a residual block, form a clique of the reduced system.
GS_KERNEL(256)
void describe_uses(Block block, Jacobian jacobian, Kind kind) {
  block.for_each(kind.count, [&](Index i) {
    const int row = kind.first_row + i * kind.size, size = kind.size;
    int partner = jacobian.eliminated_nodes;
    if (kind.first_eliminated_use >= 0) {
      partner = jacobian.node_of_eliminated_use[kind.first_eliminated_use + i];
      jacobian.eliminated_uses[kind.first_eliminated_use + i] = {row, row, size, partner};
    }
    for (Index use = i * kind.slots; use < (i + 1) * kind.slots; ++use)
      jacobian.uses[kind.first_use + use] = {int(kind.first_jacobian_row + use * size), row, size, partner};
  });
}

// Each use pairs with itself and with those before it in its clique. `by_clique` lists the uses by clique;
// null if they are in that order already.
GS_RECORD Cliques {
  Index uses;
  Index is_by_partner;
  const Index* by_clique;
};

GS_FUNCTION Index member(const Cliques& cliques, Index at) {
  return cliques.by_clique ? cliques.by_clique[at] : at;
}

GS_KERNEL(256)
void count_pairs(Block block, Jacobian jacobian, Cliques cliques, Index* counts) {
  const auto clique = [&](Index at) {
    const Use use = jacobian.uses[member(cliques, at)];
    return cliques.is_by_partner && use.partner < jacobian.eliminated_nodes ? -1 - use.partner : use.row;
  };
  block.for_each(cliques.uses, [&](Index at) {
    const int own = clique(at);
    Index inside = 0, outside = 1;  // distances back, found by doubling and then by halving
    while (outside <= at && clique(at - outside) == own) inside = outside, outside *= 2;
    for (outside = least(outside, at + 1); outside - inside > 1;) {
      const Index middle = (inside + outside) / 2;
      (clique(at - middle) == own ? inside : outside) = middle;
    }
    counts[at] = outside;
  });
}

// Lists each pair under the key row * nodes + column of its tile: in the lower triangle, and if `copies`
// is 2 in the upper one as well. The list starts with an empty pair for each diagonal tile, and one under
// the key nodes^2, which stands for no tile.
GS_KERNEL(256)
void list_pairs(Block block, Jacobian jacobian, Cliques cliques, const Index* ends, Index copies, Index* keys,
                Index* pairs) {
  const Index nodes = jacobian.nodes, none = nodes * nodes;
  block.for_each(nodes + 1, [&](Index i) { keys[i] = least(i * nodes + i, none), pairs[i] = -1; });
  block.for_each(cliques.uses, [&](Index at) {
    const Index first = at ? ends[at - 1] : 0;
    for (Index k = 0; k < ends[at] - first; ++k) {
      Index a = member(cliques, at), b = member(cliques, at - k);
      Index row = jacobian.node_of_use[a], column = jacobian.node_of_use[b];
      if (row < column) exchange(a, b), exchange(row, column);
      const Index to = nodes + 1 + (first + k) * copies;
      keys[to] = row < nodes ? row * nodes + column : none, pairs[to] = a << 32 | b;
      if (copies == 1) continue;
      keys[to + 1] = row < nodes && row != column ? column * nodes + row : none, pairs[to + 1] = b << 32 | a;
    }
  });
}
