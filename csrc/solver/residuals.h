// A traced residual over all its blocks: weighted, robustified, and with its Jacobian.
// Parameters: RESIDUAL, the source of the struct Residual; ARGUMENTS, a list of Argument types.
#include "solver/losses.h"
#include "solver/parts.h"
#include "solver/step_state.h"

RESIDUAL

constexpr int kMostArguments = 24, m = Residual::kSize;

GS_RECORD Operand {
  const double* values;
  const int* blocks;  // the row that each residual block takes; null for the row i * stride
  Index stride;
  const int* places;  // negative for constant parameter blocks; null if there are none
  const bool* held;   // constant components, a row for each parameter block; null if there are none
  double* jacobian;   // null if it is not wanted
  Index width;        // of its nodes
  Index jacobian_stride;
};

GS_RECORD ResidualBlocks {
  Index count;
  const double* roots;    // upper triangular, of the information matrices; or null
  const double* weights;  // or null
  Index information_stride;
  const double* losses;  // a kind and a squared scale for each block; null if they share the next two
  Index loss_kind;
  double loss_squared_scale;
  Operand operands[24];
};

template <int Position, int FirstInput, int Inputs, int FirstColumn, int Columns>
struct Argument {
  GS_FUNCTION static Index row(const Operand& o, Index i) { return o.blocks ? o.blocks[i] : i * o.stride; }

  GS_FUNCTION static void read(const ResidualBlocks& all, Index i, double* in) {
    const Operand& o = all.operands[Position];
    const double* values = o.values + row(o, i) * Inputs;
    GS_UNROLL for (int k = 0; k < Inputs; ++k)
      in[FirstInput + k] = values[k];
  }

  // Stores the argument's columns times `factor`, and returns the sum of their squares.
  GS_FUNCTION static double write(const ResidualBlocks& all, Index i, const double* jacobian, double factor) {
    const Operand& o = all.operands[Position];
    if (Columns == 0 || !o.jacobian) return 0;
    const Index block = row(o, i);
    const bool is_constant = o.places && o.places[block] < 0;
    const int width = o.width;
    double *to = o.jacobian + i * o.jacobian_stride, squares = 0;
    int in_node = 0;
    GS_UNROLL for (int c = 0; c < Columns; ++c) {
      const bool is_held = is_constant || (o.held && o.held[block * Columns + c]);
      double own = 0;  // one sum of all would be a long chain of waits
      GS_UNROLL for (int r = 0; r < m; ++r) {
        const double entry = is_held ? 0 : factor * jacobian[(FirstColumn + c) * m + r];
        to[r * width + in_node] = entry, own += entry * entry;
      }
      squares += own;
      if (++in_node == width) in_node = 0, to += m * width;
    }
    return squares;
  }
};

template <class... Each>
struct Arguments {
  GS_FUNCTION static void read(const ResidualBlocks& all, Index i, double* in) {
    (Each::read(all, i, in), ...);
  }

  GS_FUNCTION static double write(const ResidualBlocks& all, Index i, const double* jacobian, double factor) {
    return (Each::write(all, i, jacobian, factor) + ...);
  }
};

// Multiplies Count columns by the root of the block's information matrix.
template <int Count>
GS_FUNCTION void whiten(const ResidualBlocks& all, Index i, double* columns) {
  if (!all.roots) return;
  const double* root = all.roots + i * all.information_stride * m * m;
  GS_UNROLL for (int r = 0; r < m; ++r) {
    GS_UNROLL for (int c = 0; c < Count; ++c)
      columns[c * m + r] *= root[r * m + r];
    for (int k = r + 1; k < m; ++k) GS_UNROLL
      for (int c = 0; c < Count; ++c) columns[c * m + r] += root[r * m + k] * columns[c * m + k];
  }
}

struct Weighed {
  double chi_squared, cost;
  double stake;   // the cost of a plain block that pulls as hard
  double factor;  // makes plain least squares take the robust step
};

// Whitens the residual as well.
GS_FUNCTION Weighed weigh(const ResidualBlocks& all, Index i, double* residual) {
  whiten<1>(all, i, residual);
  const double weight = all.weights ? all.weights[i * all.information_stride] : 1;
  double chi_squared = 0;
  GS_UNROLL for (int r = 0; r < m; ++r)
    chi_squared += square(residual[r]);
  chi_squared *= weight < 0 ? 0 * infinity<double>() : weight;
  const Loss<double> loss{int(all.losses ? all.losses[2 * i] : all.loss_kind),
                          all.losses ? all.losses[2 * i + 1] : all.loss_squared_scale};
  const auto value = loss(chi_squared);
  const double squared_factor = weight * value.slope;
  // A bounded loss must not hide a residual that is not finite.
  return {chi_squared, value.rho / 2 + 0 * chi_squared, square(value.slope) * chi_squared / 2,
          squared_factor == 1 ? 1 : sqrt(squared_factor)};
}

// A block whose Jacobian is not finite has a cost that is not. `rows` is J times the step that led here.
// `costs` has two for each block, which take turns for the last accepted point and for the trial: the
// decrease is summed block by block, so that one huge cost does not drown it.
GS_KERNEL(64)
void linearize(Block block, ResidualBlocks all, const StepState* state, const double* rows, double* residuals,
               double* costs, double* parts) {
  const int turn = state->accepted & 1;
  for (Index part : block.tiles(ceil_divide(all.count, kPart))) {
    double sums[kResidualParts] = {};
    for (Index i : part_of(block, part, all.count)) {
      double in[Residual::kInputs], residual[m], jacobian[m * Residual::kTangent];
      Arguments<ARGUMENTS>::read(all, i, in);
      Residual::linearize(in, residual, jacobian);
      whiten<Residual::kTangent>(all, i, jacobian);
      const Weighed weighed = weigh(all, i, residual);
      const double squares = Arguments<ARGUMENTS>::write(all, i, jacobian, weighed.factor);
      sums[kCostPart] += weighed.cost + 0 * squares, sums[kStakePart] += squares > 0 ? weighed.stake : 0;
      sums[kDecreasePart] += costs[2 * i + 1 - turn] - weighed.cost, costs[2 * i + turn] = weighed.cost;
      GS_UNROLL for (int r = 0; r < m; ++r) {
        sums[kCurvaturePart] += square(rows[i * m + r]);
        residuals[i * m + r] = weighed.factor * residual[r];
      }
    }
    block.store_sums(sums, parts + part * kResidualParts);
  }
}

// A row for each block: its plain residuals, its chi-squared and its cost.
GS_KERNEL(64)
void evaluate(Block block, ResidualBlocks all, double* table) {
  block.for_each(all.count, [&](Index i) {
    double in[Residual::kInputs], residual[m], *row = table + i * (m + 2);
    Arguments<ARGUMENTS>::read(all, i, in);
    Residual::value(in, residual);
    GS_UNROLL for (int r = 0; r < m; ++r)
      row[r] = residual[r];
    const Weighed weighed = weigh(all, i, residual);
    row[m] = weighed.chi_squared, row[m + 1] = weighed.cost;
  });
}
