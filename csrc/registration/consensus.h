// A start for a robust fit that outliers cannot spoil, however far they lie: of the poses that fit triples
// of rows, the one with the least median residual (Rousseeuw, "Least median of squares regression", 1984).
// Given a loss scale, it is the one that fits most rows within it, which need not be a majority.
#include "neighbors/sampling.h"
#include "neighbors/shortlist.h"
#include "registration/row_pairs.h"

struct Triangle {
  Vector3<double> corners[3];

  GS_FUNCTION Vector3<double> centre() const { return (corners[0] + corners[1] + corners[2]) * (1.0 / 3); }

  GS_FUNCTION double perimeter() const {
    return length_of(corners[1] - corners[0]) + length_of(corners[2] - corners[1]) +
           length_of(corners[0] - corners[2]);
  }

  // To coordinates along the first side, across it and out of the plane. NaN if that leaves a choice.
  GS_FUNCTION RigidTransform<double> flattening(bool is_planar) const {
    const auto unit = [](Triple v) { return v * (1 / length_of(v)); };
    const Triple along = unit(corners[1] - corners[0]),
                 out = is_planar ? along_axis(2) : unit(cross(along, corners[2] - corners[0]));
    RigidTransform<double> flat{{along, cross(out, along), out}};
    flat.translation = flat.rotate(centre()) * -1;
    return flat;
  }
};

struct Consensus {
  // With half of the rows wrong, all the triples hold a wrong one once in 1e14 fits.
  static constexpr int kRows = 64, kTriples = 256;

  Vector3<double> sources[kRows], targets[kRows];
  int count;
  bool is_planar;
  double squared_scale;

  GS_FUNCTION Triangle triangle(const Vector3<double>* points, int triple) const {
    const int a = scrambled(3 * triple) % count,
              b = (a + 1 + scrambled(3 * triple + 1) % (count - 1)) % count;
    int c = scrambled(3 * triple + 2) % (count - 2);
    c += c >= least(a, b), c += c >= greatest(a, b);
    return {{points[a], points[b], points[c]}};
  }

  // The three rows that define the pose always fit, so the median is that of the others.
  template <class F>
  GS_FUNCTION double median_of(F value) const {
    Shortlist<double, kRows / 2 + 2> smallest(least(count / 2 + 2, count), infinity<double>());
    for (int i = 0; i < count; ++i)
      smallest.insert(Candidate<double>::of(least(infinity<double>(), value(i)), i));
    return smallest.worst().distance();
  }

  GS_FUNCTION double growth(int triple) const {
    return kScaled ? triangle(targets, triple).perimeter() / triangle(sources, triple).perimeter() : 1;
  }

  GS_FUNCTION double squared_misfit(int triple) const {
    const auto from = triangle(sources, triple).flattening(is_planar),
               to = triangle(targets, triple).flattening(is_planar);
    const double scale = growth(triple);
    const auto squared = [&](int i) {
      const Vector3<double> d = from(sources[i]) * scale - to(targets[i]);
      return dot(d, d);
    };
    if (!is_finite(squared(0))) return infinity<double>();
    if (squared_scale == 0) return median_of(squared);
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += least(squared(i), 9 * squared_scale);
    return sum / count;
  }

  // kNoIndex if no triple spans a plane. The object is GS_SHARED, and the whole block calls this.
  GS_FUNCTION int best_triple(Block block, const AlignInput& in) {
    if (block.is_leader()) {
      count = 0, is_planar = in.is_planar, squared_scale = square(in.loss.scale);
      for (Index sample = 0, row = 0; sample < least<Index>(in.source.count, kRows); ++sample) {
        row = greatest(row, sample_position(sample, kRows, in.source.count));
        while (row < in.source.count && !RowPair(in, block.item, row).is_used) ++row;
        if (row == in.source.count) break;
        const RowPair pair(in, block.item, row++);
        sources[count] = pair.source, targets[count++] = pair.target;
      }
    }
    block.sync();
    if (count < 3) return kNoIndex;
    auto best = Candidate<double>::of(infinity<double>(), kNoIndex);
    for (Index triple : block.threads(0, kTriples))
      best = least(best, Candidate<double>::of(squared_misfit(int(triple)), int(triple)));
    const double lowest = block.reduce(best.distance(), Least());
    return block.reduce(best.distance() == lowest && is_finite(lowest) ? best.index() : kNoIndex, Least());
  }

  GS_FUNCTION Start start_from(int triple) const {
    const Triangle from = triangle(sources, triple), to = triangle(targets, triple);
    const RigidTransform<double> flatten = from.flattening(is_planar), unflatten = to.flattening(is_planar);
    double rotation[9];
    GS_UNROLL for (int row = 0; row < 3; ++row)
      flatten.rotate_back(unflatten.rotate(along_axis(row))).store(rotation + 3 * row);
    const double squared_spread =
        median_of([&](int i) { return dot(flatten(sources[i]), flatten(sources[i])); });
    Start start{{}, {}, {}, growth(triple), 1, sqrt(squared_spread), sqrt(squared_misfit(triple))};
    from.centre().store(start.source_centre), to.centre().store(start.target_centre);
    BestRotation(rotation).quaternion.store(start.rotation);
    return start;
  }
};
