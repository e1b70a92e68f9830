// Forms the factor of panel_factor.h on the CPU, and solves with it. Each panel takes its updates in a fixed
// order from one thread, so the bits do not depend on the number of threads.
#include "linear/outcome.h"
#include "linear/panel_factor.h"
#include "runtime/grid.h"

extern "C" int sched_yield();

GS_KERNEL(128)
void assemble(Block block, Normal normal, PanelFactor f, Pattern pattern, int is_first_pass) {
  assemble_into(block, normal, f, pattern, is_first_pass);
}

// `places` is the calling thread's room for a number for each node.
GS_FUNCTION void take_updates(const PanelFactor& f, int panel, const int* is_done, int* places) {
  const PanelAt to(f, panel);
  for (int row = 0; row < to.height / kTile; ++row) places[to.rows[row]] = row * kTile;
  for (Index at = f.order.panels[panel].first_update; at < f.order.panels[panel + 1].first_update; ++at) {
    const Update u = f.order.updates[at];
    while (!__atomic_load_n(is_done + u.source, __ATOMIC_ACQUIRE)) sched_yield();
    const PanelAt from(f, u.source);
    const Real* part = from.at(u.first * kTile, 0);
    const int* rows = from.rows + u.first;
    PanelProduct{part,        part,
                 from.height, from.height,
                 1,           from.height - u.first * kTile,
                 from.width,  (u.last - u.first) * kTile,
                 true}
        .subtract_from(to.entries, to.height,
                       [=](unsigned row) { return places[rows[row / kTile]] + int(row % kTile); });
  }
}

GS_FUNCTION void finish_panel(const PanelFactor& f, const PanelAt& p) {
  for (int column = 0; column < p.width; column += kTile) {
    const Real* done = p.at(column, 0);
    if (column)
      PanelProduct{done, done, p.height, p.height, 1, p.height - column, column, kTile, true}.subtract_from(
          p.at(column, column), p.height, InPlace());
    const auto root = TileRoot::of([&](int r, int c) { return *p.at(column + r, column + c); });
    root.store(f.roots[p.first_node + column / kTile]);
    change_rows_below(p, column, [&](auto& x) { root.forward(x); });
  }
}

// `progress` is zero on entry: the tasks that are taken, and for each panel whether it is done.
GS_KERNEL(1)
void factor(Block block, PanelFactor f, int* progress, int* places) {
  for (int task; (task = add_to(progress[0], 1)) < f.order.tally->tasks;)
    for (int panel = f.order.tasks[task].first; panel < f.order.tasks[task].last; ++panel) {
      take_updates(f, panel, progress + 1, places + block.index * f.order.nodes);
      finish_panel(f, PanelAt(f, panel));
      __atomic_store_n(progress + 1 + panel, 1, __ATOMIC_RELEASE);
    }
}

// `x` has the panel's rows of the vector.
GS_FUNCTION void substitute_forward(const PanelFactor& f, const PanelAt& p, Real* x) {
  for (int column = 0; column < p.width; column += kTile) {
    Real own[kTile][1];
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      own[c][0] = x[column + c];
    f.roots[p.first_node + column / kTile].forward(own);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      x[column + c] = own[c][0];
    GS_LANES for (int row = column + kTile; row < p.height; ++row) {
      Real rest = x[row];
      GS_UNROLL for (int c = 0; c < kTile; ++c)
        rest -= *p.at(row, column + c) * own[c][0];
      x[row] = rest;
    }
  }
}

GS_FUNCTION void substitute_backward(const PanelFactor& f, const PanelAt& p, Real* x) {
  for (int column = p.width - kTile; column >= 0; column -= kTile) {
    Vector sums[kTile] = {};
    Real own[kTile][1];
    int row = column + kTile;
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      own[c][0] = x[column + c];
    for (; row + kVector <= p.height; row += kVector) GS_UNROLL
      for (int c = 0; c < kTile; ++c)
        sums[c] += *(const Vector*)p.at(row, column + c) * *(const Vector*)(x + row);
    if (row > column + kTile) GS_UNROLL
      for (int c = 0; c < kTile; ++c) GS_UNROLL
        for (int lane = 0; lane < kVector; ++lane) own[c][0] -= sums[c][lane];
    GS_UNROLL_NONE for (; row < p.height; ++row) GS_UNROLL
    for (int c = 0; c < kTile; ++c) own[c][0] -= *p.at(row, column + c) * x[row];
    f.roots[p.first_node + column / kTile].backward(own);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      x[column + c] = own[c][0];
  }
}

// One thread does it all: the factor's passage through memory takes the time.
GS_KERNEL(1)
void solve(Block block, PanelFactor f, const Real* right_side, Real* solution, int* outcome) {
  using Part = Lanes<Real, kTile>;
  const Index nodes = f.order.nodes, panels = f.order.tally->panels;
  Real* const x = f.work + nodes * kTile;
  const auto fetch_rows = [&](const PanelAt& p) {
    for (int row = 0; row < p.height / kTile; ++row)
      Part::at(f.work + Index(p.rows[row]) * kTile).store(x + row * kTile);
  };
  const auto store_rows = [&](const PanelAt& p, int count) {
    for (int row = 0; row < count / kTile; ++row)
      Part::at(x + row * kTile).store(f.work + Index(p.rows[row]) * kTile);
  };
  bool is_definite = true;
  for (Index node = 0; node < nodes; ++node) {
    Part::at(right_side + node * kTile).store(f.work + rank_of(f, node) * kTile);
    is_definite &= f.roots[node].is_definite();
  }
  for (Index panel = 0; panel < panels; ++panel) {
    const PanelAt p(f, panel);
    fetch_rows(p), substitute_forward(f, p, x), store_rows(p, p.height);
  }
  for (Index panel = panels - 1; panel >= 0; --panel) {
    const PanelAt p(f, panel);
    fetch_rows(p), substitute_backward(f, p, x), store_rows(p, p.width);
  }
  for (Index node = 0; node < nodes; ++node)
    Part::at(f.work + rank_of(f, node) * kTile).store(solution + node * kTile);
  *outcome = is_definite ? kSolved : kFailed;
}
