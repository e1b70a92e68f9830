// Puts each column of a sparse pattern in the first group with which it shares no row (Curtis, Powell and
// Reid, 1974). CPU only. `blocked_for` and `groups` start at -1.

GS_KERNEL(1)
void group_columns(Block block, Index columns, const Index* first_of_column, const Index* entry_rows,
                   const Index* first_of_row, const Index* entry_columns, Index* blocked_for, Index* groups) {
  for (Index column = 0; column < columns; ++column) {
    for (Index at = first_of_column[column]; at < first_of_column[column + 1]; ++at)
      for (Index other = first_of_row[entry_rows[at]]; other < first_of_row[entry_rows[at] + 1]; ++other)
        if (const Index taken = groups[entry_columns[other]]; taken >= 0) blocked_for[taken] = column;
    Index group = 0;
    while (blocked_for[group] == column) ++group;
    groups[column] = group;
  }
}
