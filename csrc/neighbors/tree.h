// A tree of bounding boxes over points in curve order. Parameters: Real, kDimension.
//
// Each leaf holds eight consecutive points and each node the boxes of eight consecutive children, side
// by side, so that one visit fills the SIMD lanes. The shape follows from the count alone: node 0 is
// the root, the children of node n are 8n + 1 to 8n + 8, and the leaves continue that numbering.

constexpr int kFan = 8, kMostLevels = 10;

struct alignas(16) Leaf {
  Real x[kDimension][kFan];  // infinite past the last point
};

struct alignas(16) Node {
  Real low[kDimension][kFan], high[kDimension][kFan];  // from +inf to -inf for a child that does not exist
};

GS_RECORD Tree {
  Index* count;
  Leaf* leaves;
  Node* nodes;
  const int* rows;   // if not null, the caller's row of each point,
  int* lowest_rows;  // and the lowest of them below each child of each node
};

// The levels of nodes above `count` points.
GS_FUNCTION int level_count(Index count) { return greatest(1, (bit_width(greatest<Index>(count, 1) - 1) - 1) / 3); }

GS_FUNCTION int first_at_depth(int depth) { return int(((1u << (3 * depth)) - 1) / 7); }

GS_FUNCTION Real& coordinate(Leaf* leaves, Index position, int axis) {
  return leaves[position >> 3].x[axis][position & (kFan - 1)];
}
