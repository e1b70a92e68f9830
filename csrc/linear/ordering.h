// A fill-reducing order for sparse Cholesky, found in parallel. Each round eliminates an independent set
// of nodes of nearly least degree (Luby's method), so the nodes of a round can also be factored side by
// side. The rounds end when a dense factorisation of the rest, the tail, is cheaper.
//
// Atomics decide where lists lie and in which order, but never what they hold.
#include "linear/elimination_graph.h"
#include "neighbors/sampling.h"

GS_FUNCTION Key priority(const Ordering& o, int node) {
  return Key(o.vertices[node].degree) << 48 | Key(scrambled(node) >> 16) << 32 | unsigned(node);
}

// Gives a list room to double. False if the pool is spent.
GS_FUNCTION bool make_room(const Ordering& o, Vertex& vertex, int degree) {
  if (degree <= vertex.room) return true;
  const Index start = add_to(o.tally->pool_used, Index(2 * degree));
  if (start + 2 * degree > o.pool_size) return false;
  vertex.start = start, vertex.room = 2 * degree;
  return true;
}

GS_FUNCTION void enter(const Ordering& o, Index round, int node) {
  o.alive[round % 2 * o.nodes + add_to(o.rounds[round].alive, 1)] = node;
  const int degree = o.vertices[node].degree;
  raise_to(o.rounds[round].slack, kHub - degree);
  degree == kHub ? add_to(o.rounds[round].hubs, 1) : add_to(o.rounds[round].degrees, Index(degree));
}

GS_FUNCTION void list_neighbours(const Grid& grid, const Ordering& o, const Index* keys, Index tiles) {
  const auto for_each_link = [&](auto f) {
    grid.for_each(tiles, [&](Index tile) {
      const int row = keys[tile] / o.nodes, column = keys[tile] - row * o.nodes;
      if (row != column) f(o.vertices[row], column), f(o.vertices[column], row);
    });
  };
  for_each_link([&](Vertex& vertex, int) { add_to(vertex.degree, 1); });
  grid.for_each(o.nodes, [&](Index node) {
    Vertex& vertex = o.vertices[node];
    if (vertex.degree > kMostDegree || !make_room(o, vertex, vertex.degree)) vertex.degree = kHub;
    o.round_of[node] = kMostRounds;
    enter(o, 0, node);
  });
  for_each_link([&](Vertex& vertex, int other) {
    if (vertex.degree != kHub) o.pool[vertex.start + add_to(vertex.filled, 1)] = other;
  });
}

// Chooses the node if it comes before all its neighbours that could still be chosen in this round.
GS_FUNCTION void contend(const Ordering& o, Team team, int node, int round, int first_pass, int pass,
                         int limit) {
  const auto is_blocked = [&](int other) {
    const int blocked_in = o.vertices[other].blocked_in;
    return blocked_in >= first_pass && blocked_in < pass;
  };
  const Vertex vertex = o.vertices[node];
  if (vertex.degree > limit || o.round_of[node] == round || is_blocked(node)) return;
  const int* neighbours = o.pool + vertex.start;
  const Key own = priority(o, node);
  bool loses = false;
  for (Index i : team.lanes(0, vertex.degree))
    if ((loses = priority(o, neighbours[i]) < own && !is_blocked(neighbours[i]))) break;
  if (team.any(loses)) return;
  for (Index i : team.lanes(0, vertex.degree))
    if (!is_blocked(neighbours[i])) o.vertices[neighbours[i]].blocked_in = pass;
  if (!team.is_leader()) return;
  o.round_of[node] = round;
  add_to(o.rounds[round].chosen, 1), add_to(o.rounds[round].tiles, Index(vertex.degree));
  add_to(o.rounds[round].products, Index(vertex.degree) * (vertex.degree + 1) / 2);
}

// A team's hash set of nodes, which is empty between uses.
struct NodeSet {
  static constexpr int kEmpty = -1;
  int slots[kSlots];
  short filled[kSlots];  // the slots in use

  // Every lane must call it. `size` counts the set's members.
  GS_FUNCTION void insert(Team team, bool is_wanted, int node, int& size) {
    int held = node, at = scrambled(node) % kSlots;
    while (is_wanted && ((held = team.claim(slots[at], kEmpty, node)) != kEmpty) & (held != node))
      at = (at + 1) % kSlots;
    team.append(held == kEmpty, short(at), filled, size);
  }

  // Empties the set into `to`, unless that is null.
  GS_FUNCTION void drain(Team team, int size, int* to) {
    for (Index i : team.lanes(0, size)) {
      if (to) to[i] = slots[filled[i]];
      slots[filled[i]] = kEmpty;
    }
  }
};

// Replaces the node's chosen neighbours by their own neighbours. `chosen` is work space.
GS_FUNCTION void absorb(const Ordering& o, Team team, int node, int round, NodeSet& set, short* chosen) {
  Vertex vertex = o.vertices[node];
  const int* neighbours = o.pool + vertex.start;
  int chosen_count = 0, degree = 0;
  team.for_each_in_step(vertex.degree, [&](int i, bool is_there) {
    const int other = is_there ? neighbours[i] : node;
    const bool is_chosen = o.round_of[other] == round;
    team.append(is_chosen, short(i), chosen, chosen_count);
    set.insert(team, is_there && !is_chosen, other, degree);
  });
  team.sync();
  for (int k = 0; k < chosen_count && degree <= kMostDegree; ++k) {
    const Vertex from = o.vertices[neighbours[chosen[k]]];
    team.for_each_in_step(from.degree, [&](int i, bool is_there) {
      const int other = is_there ? o.pool[from.start + i] : node;
      set.insert(team, other != node, other, degree);
    });
  }
  team.sync();
  if (team.is_leader()) {
    vertex.degree = degree <= kMostDegree && make_room(o, vertex, degree) ? degree : kHub;
    o.vertices[node] = vertex;
  }
  const Index start = team.from_leader(vertex.start);
  set.drain(team, degree, team.from_leader(vertex.degree) == kHub ? nullptr : o.pool + start);
}

// `keys` are the tiles of the lower triangle.
GS_KERNEL(192)
void find_rounds(Block block, Ordering o, const Index* keys, Index tiles) {
  // A second pass gives fewer rounds, which is what counts on the GPU, and somewhat more fill.
  constexpr int kPasses = kHasWarps ? 2 : 1, kTeams = Team::in_block_of(192);
  GS_SHARED NodeSet sets[kTeams];
  GS_SHARED short chosen[kTeams][kHub];
  for (Index i : block.threads(0, kTeams * kSlots)) sets[i / kSlots].slots[i % kSlots] = NodeSet::kEmpty;
  const Grid grid{block, &o.tally->gate};
  list_neighbours(grid, o, keys, tiles);
  Index eliminated = 0, factor_tiles = 0, products = 0;
  int round = 0;
  for (; round < kMostRounds; ++round) {
    const int left = o.rounds[round].alive, least_degree = kHub - o.rounds[round].slack;
    const int *alive = o.alive + round % 2 * o.nodes, first_pass = 1 + round * kPasses;
    if (least_degree == kHub || least_degree > o.most_density * left || products > o.most_products) break;
    if (round > 0 && left <= o.small_tail && o.rounds[round - 1].chosen < o.least_chosen) break;
    const int mean_degree = o.rounds[round].degrees / (left - o.rounds[round].hubs);
    const int limit = least(mean_degree + 1, kMostDegree);
    for (int pass = first_pass; pass < first_pass + kPasses; ++pass)
      grid.for_each_team(
          left, [&](Index i, Team team) { contend(o, team, alive[i], round, first_pass, pass, limit); });
    grid.for_each_team(left, [&](Index i, Team team) {
      const int node = alive[i];
      if (o.round_of[node] == round) return;
      if (o.vertices[node].blocked_in >= first_pass && o.vertices[node].degree != kHub)
        absorb(o, team, node, round, sets[team.index], chosen[team.index]);
      if (team.is_leader()) enter(o, round + 1, node);
    });
    eliminated += o.rounds[round].chosen, factor_tiles += o.rounds[round].tiles;
    products += o.rounds[round].products;
    Round& next = o.rounds[round + 1];
    if (grid.is_leader())
      next.first_node = eliminated, next.first_tile = factor_tiles, next.first_product = products;
  }
  if (!grid.is_leader()) return;
  Tally& tally = *o.tally;
  tally.rounds = round, tally.eliminated = eliminated, tally.tiles = factor_tiles, tally.products = products;
}
