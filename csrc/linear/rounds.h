// One round of a sparse elimination: nodes that share no tile, and so are factored side by side.

// All zero at first.
GS_RECORD Round {
  Index first_node;  // the nodes, tiles below the diagonal and products of all earlier rounds
  Index first_tile;
  Index first_product;
  Index tiles;
  Index products;
  Index degrees;  // of the nodes that are left, hubs aside
  int chosen;
  int alive;
  int hubs;
  int slack;  // kHub less the least degree
};

// The pattern of the factor. Nodes are numbered by their rank in the order.
GS_RECORD Elimination {
  Index nodes;
  Index eliminated;
  Index round_count;
  const Round* rounds;
  int* rank;      // of each node; null if there are no rounds
  Index* starts;  // of each column's tiles below the diagonal
  int* rows;      // this and column_of: of each such tile
  int* column_of;
  struct Product* products;  // by round and then by target
};

// Where a tile of the factor lies: an index into the diagonal tiles and then those below; or, if it is
// negative, the complement of 2^15 column + row in the tail.
constexpr int kTailBits = 15;

GS_FUNCTION int place_of(const Elimination& e, int row, int column) {
  if (column >= e.eliminated) return ~int((column - e.eliminated) << kTailBits | (row - e.eliminated));
  return row == column
             ? column
             : e.eliminated + first_at_least<int>(e.rows, e.starts[column], e.starts[column + 1], row);
}

// Eliminating a node subtracts, for each two tiles of its column, below * above^T from a later tile.
struct alignas(16) Product {
  int below, above, place;
  int is_first;  // of its round's products with this place
};
