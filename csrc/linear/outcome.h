// How a linear solve ended, for each item of a batch.

constexpr int kSolved = 0;   // to the solver's tolerance
constexpr int kInexact = 1;  // short of it, but the solution is still a descent direction
constexpr int kFailed = 2;   // the matrix is not positive definite at this precision
