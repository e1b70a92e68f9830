// Finds each triangle's neighbours, also where the two have their own copies of the vertices.
// Vertices and edges are hashed to linked lists. The order of a list varies, but the neighbours do not.
#include "neighbors/triangles.h"

constexpr int kNone = -1;

GS_RECORD Lists {
  int* heads;  // kNone at first
  int* next;
  Index mask;  // one less than the number of heads, which is a power of two
};

GS_FUNCTION int* head_of_place(const Lists& lists, const double* place) {
  Key hash = 0;
  GS_UNROLL for (int axis = 0; axis < 3; ++axis) {
    const float coarse = float(place[axis]) + 0.0f, fine = float(place[axis] - coarse) + 0.0f;  // never -0
    hash = (hash ^ hash >> 29 ^ (Key(unsigned(bits_of(fine))) << 32 | unsigned(bits_of(coarse)))) *
           0x9e3779b97f4a7c15;
  }
  return lists.heads + (hash >> 32 & lists.mask);
}

GS_KERNEL(256)
void list_vertices(Block block, const double* vertices, Index count, Lists lists) {
  block.for_each(count,
                 [&](Index i) { lists.next[i] = hand_over(head_of_place(lists, vertices + 3 * i), int(i)); });
}

// Gives all the vertices at one place the number of one of them.
GS_KERNEL(256)
void weld(Block block, const double* vertices, Index count, Lists lists, int* welded) {
  block.for_each(count, [&](Index i) {
    const double* own = vertices + 3 * i;
    const auto is_here = [&](const double* v) { return v[0] == own[0] && v[1] == own[1] && v[2] == own[2]; };
    int other = is_here(own) ? *head_of_place(lists, own) : int(i);
    while (other != i && !is_here(vertices + 3 * Index(other))) other = lists.next[other];
    welded[i] = other;
  });
}

// Edge 3 t + i of the mesh leaves corner i of triangle t.
struct Edge {
  int from, to, opposite;

  GS_FUNCTION Edge(const Faces& faces, const int* welded, int number) {
    const int i = number % 3, *corners = faces.triangles + (number - i);
    from = welded[corners[i]], to = welded[corners[i == 2 ? 0 : i + 1]],
    opposite = welded[corners[i ? i - 1 : 2]];
  }

  // Edges of nearby vertices stay close in memory, and those of one vertex are still spread out.
  GS_FUNCTION int* head(const Lists& lists) const {
    const Key low = least(from, to), high = greatest(from, to);
    return lists.heads + ((6 * high + (low * 0x9e3779b9 >> 30)) & lists.mask);
  }
};

GS_KERNEL(256)
void list_edges(Block block, Faces faces, const int* welded, Lists lists) {
  block.for_each(3 * faces.count, [&](Index i) {
    lists.next[i] = hand_over(Edge(faces, welded, int(i)).head(lists), int(i));
  });
}

// For each edge, twice the triangle across it, plus one if the two are wound against each other.
// An edge has none unless exactly two triangles share it, and they are not copies.
GS_KERNEL(256)
void find_neighbours(Block block, Faces faces, const int* welded, Lists lists, int* across, int* is_mixed) {
  block.for_each(3 * faces.count, [&](Index i) {
    const Edge own(faces, welded, int(i));
    int sharers = 0, found = kNone;
    for (int number = *own.head(lists); number != kNone && sharers < 2; number = lists.next[number]) {
      if (number == i) continue;
      const Edge other(faces, welded, number);
      const bool runs_along = other.from == own.from && other.to == own.to;
      if (!runs_along && !(other.from == own.to && other.to == own.from)) continue;
      found = ++sharers == 1 && other.opposite != own.opposite ? number / 3 * 2 + runs_along : kNone;
    }
    across[i] = found;
    if (found != kNone && found % 2) *is_mixed = 1;
  });
}
