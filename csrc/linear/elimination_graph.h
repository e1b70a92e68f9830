// The graph that ordering.h eliminates, and what it leaves for fill.h.
#include "linear/rounds.h"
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
