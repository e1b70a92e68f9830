// The two ends of each final match, for `register` and for `align`. Parameters: as in matches.h.
#include "registration/gradients/rest.h"
#include "registration/matches.h"
#include "registration/row_pairs.h"

// The solves of one launch. Their matches are numbered in one sequence, which may have gaps.
GS_RECORD Solved {
  const void* inputs;  // an IcpInput for each, or one AlignInput
  Rest* rests;
  const Index* firsts;  // the number of each one's first match
  double* partials;
  Index is_planar;
};

struct Ends {
  Surfel source, target;
  int target_number = -1;  // negative if there is no match
};

struct SurfelMatches {
  const IcpInput& in;
  const Link* links;

  GS_FUNCTION SurfelMatches(const Solved& solved, Index item)
      : in(static_cast<const IcpInput*>(solved.inputs)[item]),
        links(in.links + solved.rests[item].slot * in.room) {}

  GS_FUNCTION Ends operator[](int i) const {
    const int target = links[i].target;
    return target < 0 ? Ends{} : Ends{in.source.surfels[i], in.target.surfels[target], target};
  }
};

// A row's weight goes with its source.
struct RowMatches {
  const AlignInput& in;
  const Frame& frame;
  Index batch_item;

  GS_FUNCTION RowMatches(const Solved& solved, Index item)
      : in(*static_cast<const AlignInput*>(solved.inputs)),
        frame(solved.rests[item].frame),
        batch_item(solved.firsts[item] / in.source.count) {}

  GS_FUNCTION Ends operator[](int row) const {
    RowPair pair(in, batch_item, row);
    if (!pair.is_used) return {};
    pair.centre(frame.chart);
    return {{rounded<Real>(pair.source), Real(pair.weight)}, {rounded<Real>(pair.target), 1}, row};
  }

  GS_FUNCTION bool moves_centroid(int row) const {
    const Ends ends = (*this)[row];
    const bool is_stray = dot(ends.source.point, ends.source.point) > square(kStrayDistance * frame.spread);
    return ends.target_number >= 0 && (frame.loss.kind == kLinear || !is_stray);
  }
};
