// A fill-reducing order for sparse Cholesky, found in parallel. Each round eliminates an independent set
// of nodes of nearly least degree (Luby's method), so the nodes of a round can also be factored side by
// side. The rounds end when a dense factorisation of the rest, the tail, is cheaper.
//
// Atomics decide where lists lie and in which order, but never what they hold.
#include "linear/rounds.h"
#include "neighbors/sampling.h"
#include "runtime/grid.h"

constexpr int kMostRounds = 4096;
constexpr int kSlots = kHasWarps ? 1024 : 8192;  // of a team's hash set
// A node with more neighbours is a hub: its list is not kept up, and it stays for the tail.
constexpr int kMostDegree = kSlots / 2 - 1, kHub = kMostDegree + 1;

GS_RECORD Vertex {
  Index start;  // of its neighbours in the pool
  int room;
  int degree;
  int blocked_in;  // the last pass in which a neighbour was chosen; passes count from 1
  int filled;
};

GS_RECORD Tally {
  Key gate;
  Index pool_used;
  Index rounds;
  Index eliminated;
  Index tiles;
  Index products;  // of two tiles, in the factorisation of the rounds
};

GS_RECORD Ordering {
  Index nodes;
  Index pool_size;
  Index most_products;
  Index small_tail;     // with no more nodes left than this, stop at the first round
  Index least_chosen;   // that has fewer than this
  double most_density;  // or stop when the least degree is this share of the nodes left
  Vertex* vertices;
  int* round_of;  // kMostRounds until the node is chosen
  int* alive;     // two lists, for even and odd rounds
  int* pool;
  Round* rounds;
  Tally* tally;
};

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
    if (grid.is_leader())
      o.rounds[round + 1].first_node = eliminated, o.rounds[round + 1].first_tile = factor_tiles;
  }
  if (!grid.is_leader()) return;
  Tally& tally = *o.tally;
  tally.rounds = round, tally.eliminated = eliminated, tally.tiles = factor_tiles, tally.products = products;
}

// Inverts the order, and notes the length of each column one place on, ready for a running sum.
GS_KERNEL(256)
void rank_nodes(Block block, Ordering o, const Index* order, int* rank, Index* lengths) {
  block.for_each(o.nodes, [&](Index k) {
    rank[order[k]] = k;
    lengths[k + 1] = o.round_of[order[k]] < kMostRounds ? o.vertices[order[k]].degree : 0;
    if (k == 0) lengths[0] = 0;
  });
}

// The rows of each column of the factor, ascending. `visit_of` is the key to sort visits by.
GS_KERNEL(224)
void list_columns(Block block, Ordering o, const Index* order, const int* rank, const Index* starts,
                  int* rows, int* column_of, Index* visit_of) {
  GS_SHARED int ranks[Team::in_block_of(224)][kMostDegree];
  Grid{block, &o.tally->gate}.for_each_team(o.tally->eliminated, [&](Index k, Team team) {
    const Vertex vertex = o.vertices[order[k]];
    int* own = ranks[team.index];
    for (Index i : team.lanes(0, vertex.degree)) own[i] = rank[o.pool[vertex.start + i]];
    team.sync();
    for (Index i : team.lanes(0, vertex.degree)) {
      int before = 0;
      for (int other = 0; other < vertex.degree; ++other) before += own[other] < own[i];
      const Index at = starts[k] + before;
      rows[at] = own[i], column_of[at] = k, visit_of[at] = o.round_of[order[k]] * o.nodes + own[i];
    }
  });
}

GS_KERNEL(256)
void list_visits(Block block, Index tiles, const Index* by_visit, const Index* starts, const int* rows,
                 const int* column_of, Visit* visits) {
  block.for_each(tiles, [&](Index i) {
    const int tile = by_visit[i], column = column_of[tile];
    visits[i] = {tile, int(starts[column + 1]), rows[tile], column};
  });
}
