// A fill-reducing order, found by one thread on a quotient graph: an eliminated node stays, as an element
// that stands for the clique of its neighbours. Degrees are upper bounds, as in Amestoy, Davis and
// Duff (1996).

// The neighbours of node i are at [starts[i], starts[i + 1]).
GS_RECORD Links {
  Index nodes;
  int* starts;
  int* neighbours;
};

// Nodes with the same neighbours are merged, and one of them speaks for all.
GS_RECORD Quotient {
  int start;     // of its list in the pool
  int length;    // negative for an element that another has absorbed
  int elements;  // which come first in the list of a node
  int weight;    // the nodes that it speaks for; zero once it is merged or eliminated
  int degree;    // the weight of its neighbours
  int outside;   // of an element: the weight of those that are not the pivot's too
  int seen_at;   // the last step that looked at it
  int marked_by;
  int hash;
  int next;  // in the queue of its degree, or during a step in the hash table
  int previous;
  int next_member;
  int last_member;
  int queue_head;  // this and the next belong to the number, and not to the node
  int hash_head;
};

class MinimumDegree {
 public:
  // The pool has room for twice the links and the nodes.
  MinimumDegree(const Links& links, Quotient* all, int* pool, int* order)
      : nodes(links.nodes),
        all(all),
        pool(pool),
        order(order),
        left(nodes),
        first_clique(links.starts[nodes]) {
    used = first_clique;
    const auto degree = [&](int node) { return links.starts[node + 1] - links.starts[node]; };
    // Hubs come last in any case, and keeping their lists up would take quadratic time.
    const int most_degree = 10 * int(sqrt(double(nodes)));
    for (int node = nodes - 1; node >= 0; --node) {
      const bool is_hub = degree(node) > most_degree;
      Quotient& q = all[node] = {links.starts[node], degree(node), 0, !is_hub};
      q.next_member = q.queue_head = q.hash_head = kNone, q.last_member = node;
      if (is_hub) order[--left] = node;
    }
    for (int at = 0; at < first_clique; ++at) pool[at] = links.neighbours[at];
    for (int node = 0; node < nodes; ++node)
      if (all[node].weight) enqueue(node, degree(node));
  }

  // Fills the order. False if it gave up, as the factorisation would take over so many tile products.
  bool run(double most_products) {
    for (double products = 0; left > 0; ++step) {
      while (all[lowest].queue_head == kNone) ++lowest;
      const int pivot = all[lowest].queue_head, placed_before = placed;
      dequeue(pivot), place(pivot);
      gather_clique(pivot);
      measure_elements(pivot);
      prune_lists(pivot);
      merge_twins(pivot);
      requeue(pivot);
      const double below = all[pivot].degree, height = below + placed - placed_before;
      if ((products += (height * square(height) - below * square(below)) / 6) > most_products) return false;
    }
    return true;
  }

 private:
  static constexpr int kNone = -1;
  const int nodes;
  Quotient* const all;
  int *const pool, *const order;
  int left, placed = 0, step = 1, marks = 0, lowest = 0;
  const int first_clique;
  int used;

  struct List {
    int *first, *last;
    int* begin() const { return first; }
    int* end() const { return last; }
  };
  List list(const Quotient& q) const { return {pool + q.start, pool + q.start + q.length}; }
  List elements(const Quotient& q) const { return {pool + q.start, pool + q.start + q.elements}; }
  List plain_neighbours(const Quotient& q) const { return {elements(q).last, list(q).last}; }

  void enqueue(int node, int degree) {
    Quotient& q = all[node];
    q.degree = degree, q.previous = kNone, q.next = all[degree].queue_head;
    if (q.next != kNone) all[q.next].previous = node;
    all[degree].queue_head = node, lowest = least(lowest, degree);
  }

  void dequeue(int node) {
    const Quotient& q = all[node];
    (q.previous == kNone ? all[q.degree].queue_head : all[q.previous].next) = q.next;
    if (q.next != kNone) all[q.next].previous = q.previous;
  }

  void place(int node) {
    for (int member = node; member != kNone; member = all[member].next_member) order[placed++] = member;
    left -= all[node].weight, all[node].weight = 0;
  }

  // The cliques that are still needed never outgrow the links that they replace.
  void close_gaps(int pivot) {
    used = first_clique;
    for (int at = 0; order[at] != pivot; ++at) {
      Quotient& element = all[order[at]];
      if (element.start < first_clique || element.length <= 0) continue;
      const List members = list(element);
      element.start = used;
      for (int node : members) pool[used++] = node;
    }
  }

  // Turns the pivot into an element, which absorbs those that it belonged to.
  void gather_clique(int pivot) {
    if (used - first_clique > first_clique + nodes) close_gaps(pivot);
    Quotient& p = all[pivot];
    const int start = used;
    const auto take = [&](List candidates) {
      for (int node : candidates)
        if (all[node].weight && all[node].seen_at != step)
          all[node].seen_at = step, pool[used++] = node, dequeue(node);
    };
    for (int element : elements(p))
      if (all[element].length >= 0) take(list(all[element])), all[element].length = -1;
    take(plain_neighbours(p));
    p.start = start, p.length = used - start;
  }

  void measure_elements(int pivot) {
    for (int node : list(all[pivot]))
      for (int element : elements(all[node])) {
        Quotient& e = all[element];
        e.outside = (e.seen_at == step ? e.outside : e.degree) - all[node].weight, e.seen_at = step;
      }
  }

  // Drops what the pivot's clique now covers, and bounds each degree outside it.
  void prune_lists(int pivot) {
    for (int node : list(all[pivot])) {
      Quotient& q = all[node];
      int *const first = pool + q.start, *to = first;
      Index degree = 0;
      unsigned hash = 0;
      for (int element : elements(q)) {
        Quotient& e = all[element];
        if (e.outside == 0) e.length = -1;
        if (e.length >= 0) *to++ = element, degree += e.outside, hash += element;
      }
      int* const middle = to;
      for (int other : plain_neighbours(q))
        if (all[other].weight && all[other].seen_at != step)
          *to++ = other, degree += all[other].weight, hash += other;
      if (to == first) {
        place(node);
        continue;
      }
      *to = *middle, *middle = pivot;  // there is room, as the way to the pivot has been dropped
      q.elements = middle + 1 - first, q.length = to + 1 - first, q.degree = least<Index>(q.degree, degree);
      q.hash = hash % nodes, q.next = all[q.hash].hash_head, all[q.hash].hash_head = node;
    }
  }

  void merge_twins(int pivot) {
    for (int member : list(all[pivot])) {
      if (!all[member].weight) continue;
      int& head = all[all[member].hash].hash_head;
      for (int node = head; node != kNone && all[node].next != kNone; node = all[node].next)
        if (all[node].weight) absorb_twins(all[node]);
      head = kNone;
    }
  }

  void absorb_twins(Quotient& q) {
    ++marks;
    for (int entry : list(q)) all[entry].marked_by = marks;
    for (int other = q.next; other != kNone; other = all[other].next) {
      Quotient& twin = all[other];
      bool is_twin = twin.weight && twin.length == q.length;
      for (int at = 0; is_twin && at < twin.length; ++at)
        is_twin = all[pool[twin.start + at]].marked_by == marks;
      if (!is_twin) continue;
      q.weight += twin.weight, twin.weight = 0;
      all[q.last_member].next_member = other, q.last_member = twin.last_member;
    }
  }

  void requeue(int pivot) {
    Quotient& p = all[pivot];
    const List members = list(p);
    used = p.start, p.degree = 0;
    for (int node : members)
      if (all[node].weight) pool[used++] = node, p.degree += all[node].weight;
    p.length = used - p.start;
    for (int node : list(p)) {
      Quotient& q = all[node];
      enqueue(node, least(q.degree + p.degree, left) - q.weight);
    }
  }
};
