// What the survey and the sort of one point set read and write. A launch has one set for each item.
// Parameters: kDimension, kKeyWords.
#include "neighbors/grid.h"

GS_RECORD OrderingJob {
  PointSource source;
  Survey* survey;
  int* counts;             // of the usable rows in each chunk
  double* bounds;          // for each chunk, the least of each coordinate and then of its negative
  int* listed;             // the usable rows
  double* samples;         // column by column
  double* sorted_samples;  // each column on its own
  CurveKey* keys;          // the sort's passes swap between two halves, and the last writes the first half
  int* rows;               // likewise
  Index capacity;          // of each half
  int* histograms;
};

// Each job may be the start of a longer record.
GS_RECORD OrderingJobs {
  const char* first;
  Index stride;
};

GS_FUNCTION OrderingJob job_of(OrderingJobs jobs, Index item) {
  return *reinterpret_cast<const OrderingJob*>(jobs.first + item * jobs.stride);
}
