// One round of a sparse elimination: nodes that share no tile, and so are factored side by side.

// All zero at first.
GS_RECORD Round {
  Index first_node;  // the nodes and the tiles below the diagonal of all earlier rounds
  Index first_tile;
  Index tiles;
  Index products;
  Index degrees;  // of the nodes that are left, hubs aside
  int chosen;
  int alive;
  int hubs;
  int slack;  // kHub less the least degree
};

// A visit is all that one round adds to one later column: a run of these, which are sorted by round and row.
struct alignas(16) Visit {
  int tile, end;  // the tile at the row, and the end of its column
  int row, column;
};
