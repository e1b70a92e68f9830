// The points at which finite differences evaluate a function.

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
  double level;      // the norm of the values
  double magnitude;  // its largest at any accepted point
  double terms;      // the sum of the squared parts that the parameters have in the values
  Index is_central;
};

// Chooses steps, and turns them into points.
struct Prober {
  Differences& d;

 protected:
  static constexpr double kWidest = 1e-2, kSpare = 64;

  GS_FUNCTION double weight(Index row) const { return d.weights ? d.weights[row] : 1; }
  GS_FUNCTION Index first(Index i) const { return d.first_entry ? d.first_entry[i] : i * d.rows; }
  GS_FUNCTION Index group(Index i) const { return d.groups ? d.groups[i] : i; }
  GS_FUNCTION double ideal() const { return d.is_central ? cbrt(d.epsilon) : sqrt(d.epsilon); }

  GS_FUNCTION double wide(Index i) const { return kWidest * greatest(fabs(d.centre[i]), 1.0); }

  // An offset to huge values may need more, to be felt at all. Only central differences can vouch for that.
  GS_FUNCTION double widest(Index i) const {
    return greatest(wide(i), d.is_central ? 1e4 * d.epsilon * d.level : 0);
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
    if (probe.norm == 0)
      return step > wide(i) / 4 && kSpare * d.epsilon * d.level > step;  // or not wide enough
    return is_long || (d.magnitude > 0 && probe.norm * step > share * d.magnitude);
  }

  // The usual share of the parameter; more where that would hardly change the function.
  GS_FUNCTION double suited_step(Index i) const {
    const Probe& probe = d.probes[i];
    const double usual = ideal() * (d.centre[i] != 0 ? fabs(d.centre[i]) : 1);
    if (!(probe.norm > 0) && probe.tries == 0) return usual;
    if (!(probe.norm > 0))
      return probe.step < ideal() / 2 ? ideal() : probe.step < wide(i) / 2 ? wide(i) : widest(i);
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
};
