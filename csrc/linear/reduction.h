// Products with the Jacobian, and the steps of the Schur complement. Parameters as in normal.h.
#include "linear/normal.h"

// Jacobi scaling makes the damping, and so every step, independent of the parameters' units.
// A column that vanishes at the minimum would drive up the damping until no other parameter could move. So
// as the damping nears 1, each goes by the largest norm that it has had since the last undamped step.
GS_FUNCTION double note_column(const Normal& normal, Index unknown, double gradient, double squared_norm) {
  normal.gradient[unknown] = gradient;
  double& largest = normal.largest[unknown];
  largest = *normal.damping > Limits<double>::epsilon ? greatest(largest, squared_norm) : squared_norm;
  return normal.scales[unknown] =
             squared_norm > 0 ? inverse_sqrt(greatest(squared_norm, least(*normal.damping, 1.0) * largest))
                              : 0;
}

GS_KERNEL(128)
void gather_kept(Block block, Normal normal, Segments uses, int is_first_pass) {
  const Jacobian& j = normal.jacobian;
  const auto add = [&](Index, int strip, Index term, double* sum) {
    const Use use = fetch(j.uses[term]);
    for (int r = 0; r < rows_of(use); ++r) {
      const double *row = kept_row(j, use, r) + strip * kStrip, residual = j.residuals[use.row + r];
      GS_LANES for (int k = 0; k < kStrip; ++k)
        sum[k] += row[k] * residual, sum[kStrip + k] += square(row[k]);
    }
  };
  sum_segments<2 * kStrip, kStrips>(
      block, uses, is_first_pass, add, [&](Index node, int strip, const double* sum) {
    GS_UNROLL for (int k = 0; k < kStrip; ++k) {
          const Index i = node * kTile + strip * kStrip + k;
          normal.right_side[i] = -sum[k] * note_column(normal, i, sum[k], sum[kStrip + k]);
        }
      });
}

GS_KERNEL(64)
void gather_eliminated(Block block, Normal normal, Segments uses, int is_first_pass) {
  constexpr int n = kEliminated;
  const Jacobian& j = normal.jacobian;
  const auto add = [&](Index, int, Index term, double* sum) {
    const Use use = fetch(j.eliminated_uses[term]);
    for (int r = 0; r < rows_of(use); ++r) {
      const double *row = eliminated_row(j, use, r), residual = j.residuals[use.row + r];
      GS_UNROLL for (int c = 0; c < n; ++c) {
        sum[n * n + c] += row[c] * residual;
        GS_UNROLL for (int k = c; k < n; ++k)
          sum[c * n + k] += row[c] * row[k];
      }
    }
  };
  sum_segments<n * n + n>(block, uses, is_first_pass, add, [&](Index node, int, const double* sum) {
    GS_UNROLL for (int c = 0; c < n; ++c) {
      note_column(normal, j.nodes * kTile + node * n + c, sum[n * n + c], sum[c * n + c]);
      GS_UNROLL for (int k = c; k < n; ++k)
        normal.roots[node].l[c][k] = sum[c * n + k];
    }
  });
}

// Ends a gather whose sums have been added up over several ranks.
GS_KERNEL(256)
void note_columns(Block block, Normal normal, const double* gradient, const double* squared_norms,
                  Index count) {
  block.for_each(count, [&](Index i) {
    const double scale = note_column(normal, i, gradient[i], squared_norms[i]);
    if (i < normal.jacobian.nodes * kTile) normal.right_side[i] = -gradient[i] * scale;
  });
}

// Also finds the pulls of the residuals themselves, for the right side.
GS_KERNEL(64)
void factor_eliminated(Block block, Normal normal) {
  constexpr int n = kEliminated;
  block.for_each(normal.jacobian.eliminated_nodes, [&](Index node) {
    const Index first = normal.jacobian.nodes * kTile + node * n;
    const double* scales = normal.scales + first;
    EliminatedRoot root = EliminatedRoot::of([&](int r, int c) -> double {
      if (!(scales[r] > 0 && scales[c] > 0)) return r == c;
      return normal.roots[node].l[c][r] + (r == c ? *normal.damping / square(scales[c]) : 0);
    });
    double pull[n][1];
    GS_UNROLL for (int c = 0; c < n; ++c) {
      if (!(scales[c] > 0)) root.l[c][c] = 0;
      pull[c][0] = normal.gradient[first + c];
    }
    root.store(normal.roots[node]);
    root.solve(pull);
    GS_UNROLL for (int c = 0; c < n; ++c)
      normal.pulls[node * n + c] = pull[c][0];
  });
}

// rows = J S y for one kind, plus the residuals if asked. `y_eliminated` may be null, for zero.
GS_KERNEL(128)
void apply(Block block, Normal normal, Kind kind, const double* y, const double* y_eliminated,
           int adds_residuals, double* rows) {
  const Jacobian& j = normal.jacobian;
  const unsigned size = kRows ? kRows : kind.size;
  block.for_each(kind.count * size, [&](Index task) {
    const Index i = unsigned(task) / size, row = kind.first_row + task;
    double sum = adds_residuals ? j.residuals[row] : 0;
    for (Index use = i * kind.slots; use < (i + 1) * kind.slots; ++use) {
      const Index node = j.node_of_use[kind.first_use + use], first = node * kTile;
      if (node == j.nodes) continue;
      const double* entries = j.kept + (kind.first_jacobian_row + (use - i) * size + task) * kTile;
      GS_UNROLL for (int c = 0; c < kTile; ++c)
        sum += entries[c] * (normal.scales[first + c] * y[first + c]);
    }
    if (kHasEliminated && y_eliminated && kind.first_eliminated_use >= 0) {
      const Index node = j.node_of_eliminated_use[kind.first_eliminated_use + i], first = node * kEliminated;
      const double* scales = normal.scales + j.nodes * kTile + first;
      if (node < j.eliminated_nodes) GS_UNROLL
        for (int c = 0; c < kEliminated; ++c)
          sum += j.eliminated[row * kEliminated + c] * (scales[c] * y_eliminated[first + c]);
    }
    rows[row] = sum;
  });
}

// pulls = V^-1 Je^T rows. If `is_step`, they are the eliminated part of the solution instead: negated and
// scaled.
GS_KERNEL(64)
void project(Block block, Normal normal, const double* rows, int is_step, Segments uses, int is_first_pass) {
  constexpr int n = kEliminated;
  const Jacobian& j = normal.jacobian;
  const auto add = [&](Index, int, Index term, double* sum) {
    const Use use = fetch(j.eliminated_uses[term]);
    for (int r = 0; r < rows_of(use); ++r) GS_UNROLL
      for (int c = 0; c < n; ++c) sum[c] += eliminated_row(j, use, r)[c] * rows[use.row + r];
  };
  sum_segments<n>(block, uses, is_first_pass, add, [&](Index node, int, const double* sum) {
    double pull[n][1];
    GS_UNROLL for (int c = 0; c < n; ++c)
      pull[c][0] = sum[c];
    normal.roots[node].solve(pull);
    GS_UNROLL for (int c = 0; c < n; ++c) {
      const double scale = normal.scales[j.nodes * kTile + node * n + c];
      normal.pulls[node * n + c] = is_step && scale > 0 ? -pull[c][0] / scale : pull[c][0];
    }
  });
}

// product = S J^T (rows - Je pulls) + damping y; or, if `y` is null, the first term negated.
GS_KERNEL(128)
void pull_back(Block block, Normal normal, const double* rows, const double* y, double* product,
               Segments uses, int is_first_pass) {
  const Jacobian& j = normal.jacobian;
  const auto add = [&](Index, int strip, Index term, double* sum) {
    const Use use = fetch(j.uses[term]);
    for (int r = 0; r < rows_of(use); ++r) {
      double rest = rows[use.row + r];
      if (has_partner(j, use)) GS_UNROLL
        for (int c = 0; c < kEliminated; ++c)
          rest -= eliminated_row(j, use, r)[c] * normal.pulls[Index(use.partner) * kEliminated + c];
      GS_LANES for (int k = 0; k < kStrip; ++k)
        sum[k] += kept_row(j, use, r)[strip * kStrip + k] * rest;
    }
  };
  sum_segments<kStrip, kStrips>(
      block, uses, is_first_pass, add, [&](Index node, int strip, const double* sum) {
    GS_UNROLL for (int k = 0; k < kStrip; ++k) {
          const Index i = node * kTile + strip * kStrip + k;
          product[i] =
              y ? normal.scales[i] * sum[k] + damping_at(normal, i) * y[i] : -normal.scales[i] * sum[k];
        }
      });
}

// The scaled Jacobian as a dense matrix by columns, which is zero on entry. Nothing is eliminated.
GS_KERNEL(128)
void densify(Block block, Normal normal, Kind kind, Index height, double* columns) {
  const Jacobian& j = normal.jacobian;
  block.for_each(kind.count * kind.size, [&](Index task) {
    for (Index slot = 0; slot < kind.slots; ++slot) {
      const Index use = kind.first_use + task / kind.size * kind.slots + slot, node = j.node_of_use[use];
      if (node == j.nodes) continue;
      const double* row = kept_row(j, j.uses[use], task % kind.size);
      for (Index i = node * kTile; i < (node + 1) * kTile; ++i)
        columns[i * height + kind.first_row + task] += row[i - node * kTile] * normal.scales[i];
    }
  });
}
