// Finite differences that choose their own steps. No fixed step serves a parameter of size 1e-9, one that
// passes through zero, and a time stamp of 1e9 that acts over a few seconds.
//
// Forward differences serve while a fit is under way, with steps that lift each change clear of rounding.
// Central ones end it. Their second difference shows the step's error, so they can search for a better step.

// What is known about one parameter's column. All zero at first.
GS_RECORD Probe {
  double step;        // the one to try
  double offsets[2];  // of the points, after bounds and rounding
  double norm;        // of the column
  double error;       // relative to the norm
  double levels;      // the sum of the squared values, over the rows that changed
  double best_step;   // of the central differences
  double best_flaw;   // their second difference, or their rounding, over their first
  double range;       // the distance over which the column changes by itself
  Index side;         // +1 or -1 if the function is finite only on that side
  Index tries;
  Index is_widening;
  Index is_pending;
};

GS_RECORD Differences {
  Index unknowns;
  Index rows;
  const double* lower;  // these are null if absent
  const double* upper;
  const double* weights;         // of the rows
  const double* relative_steps;  // SciPy's diff_step, which turns the search off
  const Index* first_entry;      // of each column of a sparse Jacobian
  const Index* entry_rows;
  const Index* groups;  // of columns that share no row, and so are probed together
  Index* slots;         // of each group's points among `points`, or -1
  Probe* probes;
  const double* centre;  // the point, and the function there
  const double* centre_values;
  double* points;  // the host evaluates the first `count` of them into `values`
  const double* values;
  Index count;
  double* jacobian;  // column after column
  double* column;    // room for one
  double epsilon;    // of the function's values
  double magnitude;  // the largest norm that the values have had
  double terms;      // the sum of the squared parts that the parameters have in the values
  Index is_central;
};

struct Differencer {
  Differences& d;

  // Plans the points for a new Jacobian.
  GS_FUNCTION void begin() const {
    double terms = 0, magnitude = 0;
    for (Index r = 0; r < d.rows; ++r) magnitude += square(weight(r) * d.centre_values[r]);
    for (Index i = 0; i < d.unknowns; ++i) {
      const Probe& probe = d.probes[i];
      terms += square(probe.norm * (probe.range > 0 ? least(probe.range, fabs(d.centre[i])) : d.centre[i]));
    }
    d.terms = terms, d.magnitude = greatest(d.magnitude, sqrt(magnitude));
    for (Index i = 0; i < d.unknowns; ++i) {
      Probe& probe = d.probes[i];
      probe.tries = probe.side = probe.is_widening = 0;
      probe.step = d.is_central && probe.best_step > 0 && probe.norm > 0 ? probe.best_step : suited_step(i);
      if (d.relative_steps && d.centre[i] != 0) probe.step = fabs(d.relative_steps[i] * d.centre[i]);
      probe.is_pending = true, probe.best_flaw = infinity<double>();
    }
    plan();
  }

  // Takes in the values at the planned points, and plans more for the columns that need them.
  GS_FUNCTION void take() const {
    bool is_too_bent = false;
    for (Index i = 0; i < d.unknowns; ++i) {
      Probe& probe = d.probes[i];
      if (!probe.is_pending) continue;
      ++probe.tries;
      probe.is_pending = (d.is_central ? take_central(i) : take_forward(i)) && probe.tries < kMostTries;
      is_too_bent |= !d.is_central && is_too_wide(i);
    }
    if (!is_too_bent || d.relative_steps) return plan();
    d.is_central = true;
    for (Index i = 0; i < d.unknowns; ++i) d.probes[i] = {};
    begin();
  }

 private:
  static constexpr int kMostTries = 10;
  static constexpr double kWidest = 1e-2, kSpare = 64, kShortestStride = 8, kLongestStride = 1e3;
  static constexpr double kWorstError = 1e-4;  // a worse column is still the best guide that there is

  GS_FUNCTION double weight(Index row) const { return d.weights ? d.weights[row] : 1; }
  GS_FUNCTION Index first(Index i) const { return d.first_entry ? d.first_entry[i] : i * d.rows; }
  GS_FUNCTION Index group(Index i) const { return d.groups ? d.groups[i] : i; }
  GS_FUNCTION double ideal() const { return d.is_central ? cbrt(d.epsilon) : sqrt(d.epsilon); }

  // A parameter near zero may have the unit 1 or, as an offset does, the function's.
  GS_FUNCTION double widest(Index i) const {
    return greatest(kWidest * greatest(fabs(d.centre[i]), 1.0), sqrt(d.epsilon) * d.magnitude);
  }

  // The norm of the rounding errors in the rows of a column.
  GS_FUNCTION double noise(Index i) const {
    return d.epsilon * sqrt(d.probes[i].levels + d.terms * (first(i + 1) - first(i)) / d.rows);
  }

  // Whether a forward step was a large share of the parameter, or changed the function by a large share.
  GS_FUNCTION bool is_too_wide(Index i) const {
    const Probe& probe = d.probes[i];
    const double share = sqrt(sqrt(d.epsilon)), step = fabs(probe.offsets[0]);
    const bool is_long = step > share * greatest(fabs(d.centre[i]), 1.0);
    return probe.norm > 0 && (is_long || (d.magnitude > 0 && probe.norm * step > share * d.magnitude));
  }

  // The usual share of the parameter; more where that would hardly change the function.
  GS_FUNCTION double suited_step(Index i) const {
    const Probe& probe = d.probes[i];
    const double usual = ideal() * (d.centre[i] != 0 ? fabs(d.centre[i]) : 1);
    if (!(probe.norm > 0)) return probe.tries == 0 ? usual : probe.step < ideal() / 2 ? ideal() : widest(i);
    const double clear = noise(i) * ideal() / (kSpare * d.epsilon * probe.norm);
    return least(greatest(clear, d.centre[i] != 0 || clear == 0 ? usual : 0), widest(i));
  }

  GS_FUNCTION void plan() const {
    const Index n = d.unknowns, width = 1 + d.is_central;
    for (Index i = 0; i < n; ++i) d.slots[group(i)] = -1;
    d.count = 0;
    for (Index i = 0; i < n; ++i) {
      Probe& probe = d.probes[i];
      if (!probe.is_pending || !place(i)) continue;
      Index& slot = d.slots[group(i)];
      if (slot < 0) {
        slot = d.count, d.count += width;
        for (Index at = slot * n; at < d.count * n; at += n)
          for (Index j = 0; j < n; ++j) d.points[at + j] = d.centre[j];
      }
      for (Index k = 0; k < width; ++k) {
        double& moved = d.points[(slot + k) * n + i];
        moved += probe.offsets[k];
        if (d.lower) moved = clamp(moved, d.lower[i], d.upper[i]);
        probe.offsets[k] = moved - d.centre[i];
      }
    }
  }

  // Chooses offsets clear of the bounds, away from zero if there is a choice. False if there is no room.
  GS_FUNCTION bool place(Index i) const {
    Probe& probe = d.probes[i];
    const double x = d.centre[i], finest = 2 * Limits<double>::epsilon * fabs(x), width = 1 + d.is_central;
    const double above = probe.side < 0 ? 0 : d.lower ? (d.upper[i] - x) / 2 : infinity<double>();
    const double below = probe.side > 0 ? 0 : d.lower ? (x - d.lower[i]) / 2 : infinity<double>();
    // A power of two is added to x, and divided by, without rounding.
    const double wanted = d.relative_steps ? probe.step : __builtin_ldexp(1, __builtin_ilogb(probe.step));
    const double step = least(greatest(wanted, finest), greatest(above, below) / width);
    if (!(step >= finest && step > 0)) {
      if (probe.tries == 0) store_zeros(i);
      return probe.is_pending = false;
    }
    const bool goes_up = x < 0 ? below < width * step : above >= width * step;
    probe.step = step, probe.offsets[0] = goes_up ? step : -step;
    probe.offsets[1] = (least(above, below) >= step ? -1 : 2) * probe.offsets[0];
    return true;
  }

  GS_FUNCTION void store_zeros(Index i) const {
    for (Index at = first(i); at < first(i + 1); ++at) d.jacobian[at] = 0;
    d.probes[i].norm = 0;
  }

  template <class F>
  GS_FUNCTION void for_each_entry(Index i, F f) const {
    const Index count = first(i + 1) - first(i), *rows = d.entry_rows + first(i);
    if (d.first_entry)
      for (Index k = 0; k < count; ++k) f(k, rows[k]);
    else
      for (Index k = 0; k < count; ++k) f(k, k);
  }

  // Each of these stores a column, and says whether to try again with the probe's new step.
  GS_FUNCTION bool take_forward(Index i) const {
    Probe& probe = d.probes[i];
    const double *ahead = d.values + d.slots[group(i)] * d.rows, inverse = 1 / probe.offsets[0];
    double *column = d.jacobian + first(i), squares = 0, levels = 0;
    for_each_entry(i, [&](Index k, Index r) {
      squares += square(column[k] = weight(r) * (ahead[r] - d.centre_values[r]) * inverse);
      levels += column[k] != 0 ? square(weight(r) * ahead[r]) : 0;
    });
    if (!is_finite(squares)) {
      probe.norm = 0, probe.side = probe.offsets[0] > 0 ? -1 : 1;
      return probe.tries == 1;
    }
    probe.norm = sqrt(squares), probe.levels = levels;
    probe.error = least(ideal() + noise(i) / (probe.norm * probe.step), kWorstError);
    const double suited = suited_step(i), ratio = suited / probe.step;
    probe.step = suited;
    return !d.relative_steps && (ratio > 100 || ratio < 0.01);
  }

  GS_FUNCTION bool take_central(Index i) const {
    Probe& probe = d.probes[i];
    const double *near = d.values + d.slots[group(i)] * d.rows, *far = near + d.rows;
    const double a = probe.offsets[0], b = probe.offsets[1], inverses[] = {1 / a, 1 / b}, share = b / (b - a);
    double squares = 0, bends = 0, levels = 0, near_squares = 0;
    for_each_entry(i, [&](Index k, Index r) {
      const double to_near = weight(r) * (near[r] - d.centre_values[r]) * inverses[0];
      const double to_far = weight(r) * (far[r] - d.centre_values[r]) * inverses[1];
      d.column[k] = to_far + share * (to_near - to_far);
      squares += square(d.column[k]), bends += square(to_near - to_far), near_squares += square(to_near);
      levels += to_near != 0 || to_far != 0 ? square(weight(r) * d.centre_values[r]) : 0;
    });
    if (!is_finite(bends)) {
      if (probe.tries == 1) for_each_entry(i, [&](Index k, Index) { d.jacobian[first(i) + k] = bends; });
      probe.step /= probe.side ? kLongestStride : 1;
      if (!probe.side) probe.side = (a > 0) == is_finite(near_squares) ? 1 : -1;
      return true;
    }
    probe.levels = levels;
    const double change = sqrt(squares) * probe.step, second = sqrt(bends) * probe.step, rounding = noise(i);
    const double flaw = change > 0 ? greatest(second / 2, rounding) / change : infinity<double>();
    const bool is_better = !is_finite(probe.best_flaw) || flaw < probe.best_flaw / 2,
               is_good = flaw <= 16 * ideal();
    const bool is_noise = second <= kSpare * rounding;
    if (is_better) {
      for_each_entry(i, [&](Index k, Index) { d.jacobian[first(i) + k] = d.column[k]; });
      probe.norm = sqrt(squares), probe.best_step = probe.step, probe.best_flaw = flaw;
      probe.range = is_noise ? infinity<double>() : probe.step / flaw;
      probe.error = least(is_good ? least(rounding, second) / change + square(flaw) : flaw, kWorstError);
      if (change <= rounding) store_zeros(i);
    }
    // A function that is straight so far allows a wider step next time, which rounds less.
    if (is_better && is_good && is_noise) probe.best_step = least(kSpare * probe.step, widest(i));
    return !d.relative_steps && !is_good && search_on(i, is_better, is_noise, second);
  }

  // Curvature calls for a shorter step and noise for a longer one. A function can be noisier than its type
  // shows; then the shorter step is no better, and the search turns.
  GS_FUNCTION bool search_on(Index i, bool is_better, bool is_noise, double second) const {
    Probe& probe = d.probes[i];
    const double stride = clamp(probe.best_flaw / ideal(), kShortestStride, kLongestStride),
                 tried = probe.step;
    if (second > kWidest * d.magnitude && !probe.is_widening) {  // it stepped over a whole feature
      probe.step /= kLongestStride;
    } else if (probe.norm == 0) {
      probe.step = is_noise ? suited_step(i) : tried;  // or else the parameter is at a stationary point
    } else if (!is_better && probe.is_widening) {
      return false;
    } else {
      probe.is_widening |= is_noise || !is_better;
      const double factor = !probe.is_widening      ? 1 / stride
                            : is_noise && is_better ? stride
                                                    : kShortestStride;
      probe.step = least(factor * probe.best_step, widest(i));
    }
    return probe.step < tried || probe.step >= 2 * tried;
  }
};
