// A block-sparse Jacobian. Its columns come in nodes: kept ones, all of one width, and then eliminated
// ones, all of another. No residual block touches two eliminated nodes.
//
// A use is the part of one residual block on one node. A constant parameter block has no node; in place of
// one, its uses name the number of nodes.

struct alignas(16) Use {
  int jacobian_row;  // where its rows begin in `kept`
  int row;           // of its first residual
  int size;          // its rows
  int partner;       // the eliminated node of its residual block
};

// Residual blocks of one shape. Their uses and rows lie in block order.
GS_RECORD Kind {
  Index count;
  Index size;
  Index slots;  // kept uses in each block
  Index first_use;
  Index first_eliminated_use;  // negative if there are none
  Index first_row;
  Index first_jacobian_row;
};

GS_RECORD Jacobian {
  Index nodes;
  Index eliminated_nodes;
  Use* uses;
  Use* eliminated_uses;
  int* node_of_use;
  int* node_of_eliminated_use;
  double* kept;        // rows as wide as a kept node
  double* eliminated;  // one row for each residual
  double* residuals;
};
