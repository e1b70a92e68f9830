// The pattern of a factor whose columns come in panels: runs of nodes that share their rows, and are stored
// as one dense matrix by columns. Nodes are numbered by their rank in the order, and sizes count tiles.

GS_RECORD Panel {
  Index first_tile;
  Index first_row;     // in `rows`, where its own nodes come first
  Index first_update;  // the panel after the last has only these three
  double work;         // the products that finish it
  double subtree_work;
  int first_node;
  int width;
  int height;
  int parent;  // the panel of its first row that is not its own; negative if there is none
  int filled;  // this and the next serve the analysis
  int level;
};

// Rows [first, last) of an earlier panel are columns of the panel that it updates.
GS_RECORD Update {
  int source;
  int first;
  int last;
};

// Consecutive panels for one thread.
GS_RECORD Task {
  int first;
  int last;
};

GS_RECORD PanelTally {
  Index panels;  // none if the search gave up
  Index rows;
  Index tiles;
  Index tallest;
  Index tasks;
  double products;
};

GS_RECORD Supernodes {
  Index nodes;
  PanelTally* tally;
  int* rank;      // of each node
  int* panel_of;  // each rank
  Panel* panels;
  int* rows;
  Update* updates;
  Task* tasks;  // each after those that it needs
};
