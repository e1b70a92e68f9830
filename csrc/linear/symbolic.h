// From the tiles of a matrix to the panels of its factor, on one CPU thread.
#include "linear/minimum_degree.h"
#include "linear/panel_tasks.h"

// A node of the elimination tree.
GS_RECORD Column {
  int parent;     // negative for a root
  int last_row;   // that was counted
  int below;      // tiles
  int subtree;    // nodes
  int heir;       // the child with the most tiles
  int free_rank;  // the first in its subtree that has not been given out
  int rank;
};

GS_RECORD Analysis {
  Links links;
  Quotient* quotients;
  Column* columns;
  int* order;  // of the nodes
  int* pool;
};

GS_FUNCTION void list_links(const Links& links, const Index* keys, Index tiles) {
  const auto for_each_link = [&](auto f) {
    for (Index tile = 0, row = 0; tile < tiles; ++tile) {
      const Index column = keys[tile] - row * links.nodes;
      column == row ? void(++row) : (f(row, column), f(column, row));  // the diagonal tile ends each row
    }
  };
  for (Index node = 0; node <= links.nodes; ++node) links.starts[node] = 0;
  for_each_link([&](int node, int) { ++links.starts[node]; });
  for (Index node = 0; node < links.nodes; ++node) links.starts[node + 1] += links.starts[node];
  for_each_link([&](int node, int other) { links.neighbours[--links.starts[node]] = other; });
}

// Calls f(column) for each tile of the matrix that is left of the diagonal in this row.
template <class F>
GS_FUNCTION void for_each_in_row(const Analysis& a, const int* rank, int row, F f) {
  for (int at = a.links.starts[a.order[row]]; at < a.links.starts[a.order[row] + 1]; ++at)
    if (const int column = rank[a.links.neighbours[at]]; column < row) f(column);
}

// A row of the factor has a tile in each column on the way up the tree from the matrix's own (Liu, 1990).
GS_FUNCTION void grow_tree(const Analysis& a, int* rank) {
  Column* const columns = a.columns;
  for (int row = 0; row < a.links.nodes; ++row) rank[a.order[row]] = row;
  for (int row = 0; row < a.links.nodes; ++row) {
    columns[row] = {-1, row, 0, 1, -1};
    for_each_in_row(a, rank, row, [&](int column) {
      for (; columns[column].last_row != row; column = columns[column].parent) {
        columns[column].last_row = row, ++columns[column].below;
        if (columns[column].parent < 0) columns[column].parent = row;
      }
    });
  }
}

// Ranks each subtree in one run, with the heir right before its parent, so that the two can share a panel.
GS_FUNCTION void rank_by_subtree(const Analysis& a) {
  Column* const columns = a.columns;
  for (int k = 0; k < a.links.nodes; ++k) {
    if (columns[k].parent < 0) continue;
    Column& parent = columns[columns[k].parent];
    parent.subtree += columns[k].subtree;
    if (parent.heir < 0 || columns[k].below >= columns[parent.heir].below) parent.heir = k;
  }
  for (int k = a.links.nodes - 1, free_rank = 0; k >= 0; --k) {
    Column& own = columns[k];
    if (own.parent >= 0 && columns[own.parent].heir == k)
      own.rank = columns[own.parent].rank - 1;
    else
      own.rank = ((own.parent < 0 ? free_rank : columns[own.parent].free_rank) += own.subtree) - 1;
    own.free_rank = own.rank + 1 - own.subtree;
  }
}

// A few stored zeros cost less than another panel does.
GS_FUNCTION bool is_worth_joining(Index zeros, Index tiles) { return zeros <= 2 + tiles / 16; }

GS_FUNCTION void cut_panels(const Analysis& a, const Supernodes& s, int most_width) {
  PanelTally& tally = *s.tally;
  for (int node = 0; node < s.nodes; ++node) a.order[a.columns[s.rank[node]].rank] = node;
  const auto column_at = [&](int rank) -> const Column& { return a.columns[s.rank[a.order[rank]]]; };
  for (int first = 0, last; first < s.nodes; first = last) {
    Index tiles = column_at(first).below + 1, zeros = 0;
    for (last = first + 1; last < least<Index>(s.nodes, first + most_width) && column_at(last).heir >= 0;
         ++last) {
      zeros += Index(last - first) * (column_at(last).below + 1 - column_at(last - 1).below);
      if (!is_worth_joining(zeros, tiles += column_at(last).below + 1)) break;
    }
    const Column& end = column_at(last - 1);
    const int width = last - first, height = width + end.below;
    Panel& p = s.panels[tally.panels] = {tally.tiles, tally.rows};
    p.first_node = first, p.width = width, p.height = height;
    p.parent = end.parent < 0 ? -1 : a.columns[end.parent].rank;  // list_rows turns it into a panel
    for (int rank = first; rank < last; ++rank) {
      s.panel_of[rank] = tally.panels;
      tally.products += double(height - (rank - first)) * (height - (rank - first) + 1) / 2;
    }
    ++tally.panels, tally.tiles += Index(width) * height, tally.rows += height;
    tally.tallest = greatest<Index>(tally.tallest, height);
  }
  s.panels[tally.panels] = {tally.tiles, tally.rows};
  for (int rank = 0; rank < s.nodes; ++rank) s.rank[a.order[rank]] = rank;
}

// `keys` are the tiles of the lower triangle.
GS_KERNEL(1)
void find_panels(Block block, Analysis a, Supernodes s, const Index* keys, Index tiles, int most_width,
                 double most_products) {
  *s.tally = {};
  list_links(a.links, keys, tiles);
  if (!MinimumDegree(a.links, a.quotients, a.pool, a.order).run(most_products)) return;
  grow_tree(a, s.rank);
  rank_by_subtree(a);
  cut_panels(a, s, most_width);
}

GS_FUNCTION void list_rows(const Analysis& a, const Supernodes& s) {
  for (Panel* p = s.panels; p < s.panels + s.tally->panels; ++p) {
    if (p->parent >= 0) p->parent = s.panel_of[p->parent];
    for (int row = p->first_node; row < p->first_node + p->width; ++row)
      s.rows[p->first_row + p->filled++] = row;
    p->level = -1;  // the last row that it got
  }
  for (int row = 0; row < s.nodes; ++row) {
    s.panels[s.panel_of[row]].level = row;
    for_each_in_row(a, s.rank, row, [&](int column) {
      for (Panel* p = s.panels + s.panel_of[column]; p->level != row; p = s.panels + p->parent)
        p->level = row, s.rows[p->first_row + p->filled++] = row;
    });
  }
}

GS_KERNEL(1)
void fill_panels(Block block, Analysis a, Supernodes s) {
  list_rows(a, s);
  list_updates(s, (Task*)a.pool, a.order);
}
