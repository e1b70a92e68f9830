// A binary tree of bounding boxes over points in curve order. Parameters: Real, kDimension.
//
// Each node splits its points at the highest bit in which their keys differ, so its children lie in
// separate cells of the grid and their boxes do not overlap. A node is stored at the position of its split,
// and a subtree of up to kLeafSize points is a leaf.
//
// A tree grows by runs of points that are sorted on their own. The node where a run starts has all the
// earlier points on its left, and the run on its right.

constexpr int kLeafSize = 8;

// The bits of a key, then of a position among equal keys.
constexpr int depth_for(int key_words) { return 64 * key_words + 32; }

struct alignas(16) Point {
  Real x[kDimension];
  int row;  // the caller's
};

// A node by its position, or a leaf by the complement of its first position and size.
struct Child {
  int code;

  GS_FUNCTION static Child leaf(int first, int size) { return {~(first * kLeafSize + size - 1)}; }
  GS_FUNCTION bool is_leaf() const { return code < 0; }
  GS_FUNCTION int first() const { return unsigned(~code) / kLeafSize; }
  GS_FUNCTION int size() const { return unsigned(~code) % kLeafSize + 1; }
};

struct alignas(16) Branch {
  Real low[kDimension], high[kDimension];
  Child child;
  int lowest_row;

  GS_FUNCTION static Branch empty(Child child) {
    Branch branch;
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      branch.low[axis] = infinity<Real>(), branch.high[axis] = -infinity<Real>();
    branch.child = child, branch.lowest_row = 0x7fffffff;
    return branch;
  }

  GS_FUNCTION void cover(const Real* from, const Real* to, int row) {
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      low[axis] = least(low[axis], from[axis]), high[axis] = greatest(high[axis], to[axis]);
    lowest_row = least(lowest_row, row);
  }

  GS_FUNCTION void cover(const Point& point) { cover(point.x, point.x, point.row); }
  GS_FUNCTION void cover(const Branch& other) { cover(other.low, other.high, other.lowest_row); }
};

struct alignas(16) Node {
  Branch left, right;
};

struct TreeTop {
  int count;  // of points
  int root;   // a Child's code
};

struct SpanBoxes;

GS_RECORD Tree {
  TreeTop* top;
  Point* points;     // with room to read a whole leaf or span from the last
  Node* nodes;       // with room for one where the points end
  SpanBoxes* spans;  // or null; see spans.h
};
