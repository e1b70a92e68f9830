// Which tiles a symmetric block-sparse matrix has, by rows. Every diagonal one is there.

GS_RECORD TileGraph {
  Index nodes;
  const Index* starts;  // of each node's tiles
  const int* columns;
};
