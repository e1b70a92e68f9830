// Which side of a surface a point is on.
//
// Of the triangles that hold its nearest point, at least one has it on the right side: Baerentzen and Aanaes,
// "Signed distance computation using the angle weighted pseudonormal" (2005). So if all that are about as
// near agree, that is the side. If they do not, as at a sharp edge, a line of sight decides, since any
// triangle that the point can see has it on the right side. Neither step needs to know how triangles are
// joined, or which of them is truly the nearest.
#include "neighbors/mesh_search.h"

// Triangles up to this far away count as tied with one at `distance`. Too many ties cost only time, so the
// margin also spans the cracks that FP32 files leave at T-junctions.
GS_FUNCTION double reach_of_ties(const Triangle& triangle, double distance) {
  constexpr double kWidestCrack = 1e-4, kRounding = 1024 * Limits<double>::epsilon;
  return distance * (1 + kRounding) + kWidestCrack * triangle.size();
}

// Of the triangles within `reach`, the best to aim at: neither a sliver, nor seen edge-on.
GS_FUNCTION int plainest_within(const MeshSearch& mesh, Place point, double reach) {
  const Boxes boxes(mesh.centre, point);
  double best = -1;
  int plainest = 0;
  mesh.visit_within(boxes, boxes.bound_for(square(reach)), [&](int row) {
    const Triangle triangle = triangle_of(mesh.faces, row);
    const Place offset = triangle.gap_to(point).offset;
    if (dot(offset, offset) > square(reach)) return;
    const double plainness = fabs(dot(triangle.normal(), offset)) / triangle.size();
    if (plainness > best || (plainness == best && row < plainest)) best = plainness, plainest = row;
  });
  return plainest;
}

// A place inside the triangle, up to `step` from the point's foot. Irrational shares keep the line to it off
// the edges of a regular mesh.
GS_FUNCTION Place aim_at(const Triangle& triangle, Place point, double step) {
  const Place middle = triangle.corners[0] + triangle.edge(0) * sqrt(0.1) - triangle.edge(2) * sqrt(0.125);
  const Place to_foot = point - triangle.gap_to(point).offset - middle;
  return middle + to_foot * greatest(0.0, 1 - step / sqrt(dot(to_foot, to_foot)));
}

// Whether the point sees the back of a triangle when it looks at one within `reach`. Places are taken from
// the far end of the line, so that neither a distant point nor a distant origin blurs the mesh.
GS_FUNCTION bool sees_a_back(const MeshSearch& mesh, Place point, double reach) {
  constexpr double kStep = 1.0 / 16;  // a longer one could lead through a hole, or to another sheet
  const int target = plainest_within(mesh, point, reach);
  const Triangle aimed = triangle_of(mesh.faces, target);
  const Place origin = aimed.corners[0], aim = aim_at(aimed.about(origin), point - origin, kStep * reach);
  const Place line = point - origin - aim;
  const Boxes boxes(mesh.centre, point);
  double foremost = 0, facing = dot(aimed.normal(), line);
  mesh.visit_within(boxes, boxes.bound_for(dot(line, line)), [&](int row) {
    const Triangle triangle = triangle_of(mesh.faces, row).about(origin).about(aim);
    if (row == target || !triangle.is_pierced_by(line)) return;
    const Place normal = triangle.normal();
    const double share = dot(normal, triangle.corners[0]) / dot(normal, line);
    if (share > foremost && share <= 1) foremost = share, facing = dot(normal, line);
  });
  return facing < 0;
}

GS_FUNCTION double signed_distance(const MeshSearch& mesh, Place point) {
  const Boxes boxes(mesh.centre, point);
  Real limit = Limits<Real>::largest;
  double reach = infinity<double>(), to_front = reach, to_back = reach;
  mesh.visit_within(boxes, limit, [&](int row) __attribute__((always_inline)) {
    const Triangle triangle = triangle_of(mesh.faces, row);
    const auto gap = triangle.gap_to(point);
    const double squared = dot(gap.offset, gap.offset);
    if (squared > square(reach)) return;
    const double distance = sqrt(squared);
    to_back = least(to_back, gap.height < 0 ? distance : to_back);
    to_front = least(to_front, gap.height < 0 ? to_front : distance);
    reach = least(reach, reach_of_ties(triangle, distance)), limit = boxes.bound_for(square(reach));
  });
  const bool is_disputed = greatest(to_front, to_back) <= reach;
  const bool is_behind = is_disputed ? sees_a_back(mesh, point, reach) : to_back < to_front;
  return least(to_front, to_back) * (1 - 2 * is_behind);
}
