// From the gradients by the surfels of some clouds to those by the caller's rows: through the normals, the
// voxel means and the centroid. Parameters: Real; kDimension, which is 3.
#include "registration/gradients/dual.h"
#include "registration/normals.h"
#include "registration/vectors.h"

// A launch has one for each item.
GS_RECORD PulledCloud {
  Surface surface;
  Index first_surfel;  // among those of the launch
  Index first_row;     // likewise
  Index table_row;     // where its rows begin in the tables
  Index rows;
  Index has_normals;  // from the caller, so that they do not depend on the points
};

// Keys after a stable sort, and the place that each had before. It lets a thread gather, in a fixed order,
// what others would have to add atomically.
GS_RECORD SortedKeys {
  const int* keys;
  const Index* places;
  Index count;
};

template <class Visit>
GS_FUNCTION void for_each_place(const SortedKeys& sorted, int key, Visit visit) {
  for (Index at = first_at_least(sorted.keys, 0, sorted.count, key);
       at < sorted.count && sorted.keys[at] == key; ++at)
    visit(sorted.places[at]);
}

GS_KERNEL(128)
void sum_by_key(Block block, SortedKeys sorted, const Surfel* slopes, Index count, Surfel* sums) {
  block.for_each(count, [&](Index key) {
    Surfel sum{};
    for_each_place(sorted, int(key), [&](Index place) {
      const Surfel slope = fetch(slopes[place]);
      sum = {sum.point + slope.point, sum.weight + slope.weight, sum.normal + slope.normal,
             sum.flatness + slope.flatness};
    });
    sums[key] = sum;
  });
}

// The gradient by the scatter of a surfel's neighbours.
struct alignas(16) Stress {
  Symmetric slopes;
  Vector mean;

  GS_FUNCTION Vector by_neighbor(Vector point) const {
    const Vector d = point - mean;
    const Symmetric& s = slopes;
    return {dot({2 * s.xx, s.xy, s.xz}, d), dot({s.xy, 2 * s.yy, s.yz}, d), dot({s.xz, s.yz, 2 * s.zz}, d)};
  }
};
constexpr int kStressSize = 12;
static_assert(sizeof(Stress) <= kStressSize * sizeof(Real),
              "gpusolve/registration/gradients allocates these");

// `keys` has kNeighbors entries for each surfel. It gets the neighbours of those whose plane matters.
GS_KERNEL(64)
void find_stresses(Block block, const PulledCloud* clouds, const Surfel* slopes, Stress* stresses,
                   int* keys) {
  const PulledCloud& cloud = clouds[block.item];
  const Surface surface = cloud.surface;
  const Searcher search(surface.tree);
  block.for_each(search.top.count, [&](Index i) {
    const Index at = cloud.first_surfel + i;
    const Surfel slope = fetch(slopes[at]);
    const bool is_idle =
        slope.normal.x == 0 && slope.normal.y == 0 && slope.normal.z == 0 && slope.flatness == 0;
    if (is_idle || cloud.has_normals) {
      for (int rank = 0; rank < kNeighbors; ++rank) keys[kNeighbors * at + rank] = -1;
      return;
    }
    const Vector centre = surface.surfels[i].point;
    const Scatter scatter = scatter_around(search, int(i), centre, [&](int rank, int surfel) {
      keys[kNeighbors * at + rank] = int(cloud.first_surfel) + surfel;
    });
    const Symmetric& s = scatter.sums;
    const Real size = s.xx + s.yy + s.zz;  // as the rate, it keeps the slopes in range in any unit
    const SymmetricOf<Dual> sums{{s.xx, 0, size}, {s.xy, 1, size}, {s.xz, 2, size},
                                 {s.yy, 3, size}, {s.yz, 4, size}, {s.zz, 5, size}};
    const Plane<Dual> plane = plane_of(sums, surface.traits->is_planar);
    const Dual total = (dot(plane.normal, constant(slope.normal)) + plane.flatness * slope.flatness) / size;
    const Real* by = total.slopes;
    stresses[at] = {{by[0], by[1], by[2], by[3], by[4], by[5]}, centre + scatter.mean};
  });
}

GS_KERNEL(128)
void add_stresses(Block block, const PulledCloud* clouds, SortedKeys sorted, const Stress* stresses,
                  Surfel* slopes) {
  const PulledCloud& cloud = clouds[block.item];
  block.for_each(cloud.surface.tree.top->count, [&](Index i) {
    const Index at = cloud.first_surfel + i;
    const Vector point = cloud.surface.surfels[i].point;
    Vector slope = slopes[at].point;
    for_each_place(sorted, int(at), [&](Index place) {
      slope = slope + fetch(stresses[place / kNeighbors]).by_neighbor(point);
    });
    slopes[at].point = slope;
  });
}

// One more than the number of each row's surfel, for a count of the rows in each; 0 for a dropped row.
GS_KERNEL(256)
void list_surfels(Block block, const PulledCloud* clouds, int* numbers) {
  const PulledCloud& cloud = clouds[block.item];
  block.for_each(cloud.rows, [&](Index row) {
    const int surfel = cloud.surface.surfel_of_row[row];
    numbers[cloud.first_row + row] = surfel < 0 ? 0 : int(cloud.first_surfel) + surfel + 1;
  });
}

GS_FUNCTION Vector3<double> centred_row(const PulledCloud& cloud, const Rows& points, Index row) {
  return row_vector(points, cloud.table_row + row) - Vector3<double>::load(cloud.surface.survey->centre);
}

GS_FUNCTION bool moves_centroid(const PulledCloud& cloud, Vector3<double> point) {
  return dot(point, point) <= square(kStrayDistanceInRadii * cloud.surface.survey->radius);
}

// From the gradient by each cloud's centroid to that by any row that it is the mean of.
GS_KERNEL(512)
void divide_centroids(Block block, const PulledCloud* clouds, Rows points, Surfel* centroids) {
  const PulledCloud& cloud = clouds[block.item];
  int count = 0;
  for (Index row : block.threads(0, cloud.rows))
    count += cloud.surface.surfel_of_row[row] >= 0 && moves_centroid(cloud, centred_row(cloud, points, row));
  count = block.reduce(count, Sum());
  if (block.is_leader())
    centroids[block.item].point = centroids[block.item].point * (Real(1) / greatest(count, 1));
}

// Adds to the tables of gradients, of which either may be null, as may `centroids`.
GS_KERNEL(128)
void add_rows(Block block, const PulledCloud* clouds, Rows points, Rows weights, const Surfel* slopes,
              const Index* counts, const Surfel* centroids, double* by_points, double* by_weights) {
  const PulledCloud& cloud = clouds[block.item];
  block.for_each(cloud.rows, [&](Index row) {
    const int number = cloud.surface.surfel_of_row[row];
    if (number < 0) return;
    const Index at = cloud.table_row + row;
    const Surfel surfel = fetch(cloud.surface.surfels[number]),
                 slope = fetch(slopes[cloud.first_surfel + number]);
    const Real count = Real(counts[cloud.first_surfel + number]), total_weight = surfel.weight * count;
    const Vector3<double> point = centred_row(cloud, points, row);
    if (by_weights)
      by_weights[at] +=
          dot(rounded<Real>(point) - surfel.point, slope.point) / total_weight + slope.weight / count;
    if (!by_points) return;
    Vector by_point = slope.point * (Real(weights.data ? entry(weights, at, 0) : 1) / total_weight);
    if (centroids && moves_centroid(cloud, point)) by_point = by_point + centroids[block.item].point;
    by_points[3 * at] += by_point.x, by_points[3 * at + 1] += by_point.y, by_points[3 * at + 2] += by_point.z;
  });
}
