// A walk by the 32 threads of a warp, for queries that are too few to fill the GPU, or too unlike in their
// work. walk.h says what each member does.
//
// Pairs of threads take the top of one stack, a branch each. Each thread judges one child, and they put the
// children back in the same order. So the stack stays about depth-first, and the nearest leaves come first.
#include "neighbors/teams.h"
#include "neighbors/walk.h"

#ifdef __CUDA_ARCH__
template <int Depth, int BlockSize>
struct WarpWalk : Warp {
  static constexpr int kFirstWidth = 8;  // before any leaf has set a bound, more branches only fill the stack
  static constexpr int kRoom = 320;      // past this, one branch at a time, which adds at most Depth

  struct Stack {
    GS_FUNCTION Pending* entries() {
      __shared__ Pending of_warp[BlockSize / kThreads][kRoom + Depth];
      return of_warp[threadIdx.x / kThreads];
    }
  };

  Pending* stack;
  int pending = 0, width = kFirstWidth;
  Pending at{};
  bool is_busy = false;

  GS_FUNCTION explicit WarpWalk(Pending* stack) : stack(stack) {}

  GS_FUNCTION void postpone(Pending branch) {
    if (is_leader()) stack[pending] = branch;
    ++pending;
    __syncwarp();
  }

  GS_FUNCTION void start_in(const SpanBoxes*, TreeTop top) { at = {0, {top.root}}, is_busy = lane() < 2; }
  GS_FUNCTION bool is_descending() const { return !lanes_where(is_busy && at.child.is_leaf()); }

  // How many of `lanes` belong to the pairs before this thread's.
  GS_FUNCTION static int in_earlier_pairs(unsigned lanes) {
    return __popc(lanes & ((1u << (lane() & ~1)) - 1));
  }

  GS_FUNCTION bool advance(Real bound) {
    while (true) {
      const unsigned busy = lanes_where(is_busy = is_busy && at.gap <= bound);
      const int held = __popc(busy) / 2,
                taken = least(pending, clamp(kRoom - pending - held, 1, width) - held);
      if (taken <= 0) return held > 0;
      const int rank = in_earlier_pairs(~busy) / 2;
      if (!is_busy && rank < taken) at = stack[pending - 1 - rank], is_busy = true;
      pending -= taken;
      __syncwarp();
    }
  }

  template <class Judge>
  GS_FUNCTION bool descend(const Node* nodes, const Judge& judge) {
    const bool is_right = lane() % 2;
    Judged own{};
    if (is_busy) own = judge(fetch(is_right ? nodes[at.child.code].right : nodes[at.child.code].left));
    const Real other = from_lane(own.is_wanted ? own.branch.gap : infinity<Real>(), lane() ^ 1);
    const bool is_farther = is_right ? other <= own.branch.gap : other < own.branch.gap;
    const unsigned wanted = lanes_where(own.is_wanted);
    pending += __popc(wanted);
    if (own.is_wanted) stack[pending - 1 - in_earlier_pairs(wanted) - is_farther] = own.branch;
    __syncwarp();
    is_busy = false;
    return false;  // the children are shared out afresh
  }

  // A thread for each point of four leaves. Every thread makes every offer, so their collectors agree.
  template <class Measure, class Collector>
  GS_FUNCTION void visit_leaves(const Point* points, const Measure& metric, Collector& collector) {
    const bool has_leaf = is_busy && at.child.is_leaf();
    unsigned owners = lanes_where(has_leaf && lane() % 2 == 0);
    for (; owners; owners &= lanes_where(at.gap <= collector.bound())) {
      int owner = -1;
      GS_UNROLL for (int group = 0; group < kThreads / kLeafSize; ++group) {
        if (group == lane() / kLeafSize) owner = __ffs(owners) - 1;
        owners &= owners - 1;
      }
      const Child leaf = from_lane(at.child, greatest(owner, 0));
      const int position = leaf.first() + lane() % kLeafSize;
      Real squared = infinity<Real>();
      if (owner >= 0 && lane() % kLeafSize < leaf.size())
        squared = metric.squared_distance(fetch(points[position]).x);
      for (unsigned left = Block::kAllLanes; (left &= lanes_where(squared <= collector.bound()));
           left &= left - 1) {
        const int source = __ffs(left) - 1;
        collector.offer(from_lane(squared, source), from_lane(position, source));
      }
    }
    is_busy = is_busy && !has_leaf, width = kThreads / 2;
  }
};
#endif
