// Which panels update which, and the order in which threads take them.
#include "linear/supernodes.h"

// Calls f(target, update) for each panel that this one updates.
template <class F>
GS_FUNCTION void for_each_update(const Supernodes& s, int source, F f) {
  const Panel& p = s.panels[source];
  const int* rows = s.rows + p.first_row;
  for (int first = p.width, last = first; first < p.height; first = last) {
    Panel& target = s.panels[s.panel_of[rows[first]]];
    while (last < p.height && rows[last] < target.first_node + target.width) ++last;
    f(target, Update{source, first, last});
  }
}

// Small subtrees go whole to a thread, and the panels above them one by one. Tasks are listed by their
// height in the tree, so that those which are under way at once seldom wait for each other. `spare` has room
// for two numbers for each panel, and `counts` for one.
GS_FUNCTION void list_tasks(const Supernodes& s, Task* spare, int* counts) {
  constexpr double kLeastGrain = 2000, kGrains = 256;
  const double grain = greatest(kLeastGrain, s.tally->products / kGrains);
  Panel* const panels = s.panels;
  Index& tasks = s.tally->tasks;
  for (Panel* p = panels; p < panels + s.tally->panels; ++p) {
    p->subtree_work += p->work;
    if (p->parent >= 0) panels[p->parent].subtree_work += p->subtree_work;
  }
  double work = 0;
  for (int last = 0, first = 0; last < s.tally->panels; ++last) {
    const Panel& p = panels[last];
    work += p.work;
    const bool may_end = p.parent < 0 || panels[p.parent].subtree_work > grain;
    const bool ends_branch = p.subtree_work > grain && p.parent != last + 1;
    if (!((may_end && work >= grain) || ends_branch || last + 1 == s.tally->panels)) continue;
    int level = 0;
    for (int k = first; k <= last; ++k) level = greatest(level, panels[k].level);
    for (int k = first; k <= last; ++k)
      if (const int parent = panels[k].parent; parent > last)
        panels[parent].level = greatest(panels[parent].level, level + 1);
    counts[tasks] = 0, panels[first].level = level, spare[tasks++] = {first, last + 1};
    first = last + 1, work = 0;
  }
  for (int task = 0; task < tasks; ++task) ++counts[panels[spare[task].first].level];
  for (int level = 1; level < tasks; ++level) counts[level] += counts[level - 1];
  for (int task = tasks - 1; task >= 0; --task)
    s.tasks[--counts[panels[spare[task].first].level]] = spare[task];
}

// Each panel's updates are listed in the order of the tasks, which is about that in which they get ready.
GS_FUNCTION void list_updates(const Supernodes& s, Task* spare, int* counts) {
  const int count = s.tally->panels;
  for (int source = 0; source < count; ++source) {
    Panel& p = s.panels[source];
    p.level = p.filled = 0, p.work += square(double(p.width)) * p.height / 2;
    for_each_update(s, source, [&](Panel& target, Update u) {
      ++(&target + 1)->first_update,
          target.work += double(p.width) * (u.last - u.first) * (p.height - u.first);
    });
  }
  for (int panel = 0; panel < count; ++panel)
    s.panels[panel + 1].first_update += s.panels[panel].first_update;
  list_tasks(s, spare, counts);
  for (const Task* task = s.tasks; task < s.tasks + s.tally->tasks; ++task)
    for (int source = task->first; source < task->last; ++source)
      for_each_update(s, source,
                      [&](Panel& target, Update u) { s.updates[target.first_update + target.filled++] = u; });
}
