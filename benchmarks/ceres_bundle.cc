// Solves one bundle adjustment with Ceres, at its default tolerances, for benchmarks/ceres_peer.py.
//
// Usage: ceres_bundle LINEAR_SOLVER THREADS. Standard input holds three int64 counts, then the five arrays
// of gs.bundle_adjust. Standard output gets float64s: the cameras, the points, the seconds that the solve
// took, and the seconds and cost after each iteration.

#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <cstdint>
#include <iostream>
#include <vector>

struct Reprojection {
  const double* pixel;

  template <class T>
  bool operator()(const T* camera, const T* point, T* error) const {
    T turned[3];
    ceres::AngleAxisRotatePoint(camera, point, turned);
    const T reciprocal = -1.0 / (turned[2] + camera[5]);
    const T plane[2] = {(turned[0] + camera[3]) * reciprocal, (turned[1] + camera[4]) * reciprocal};
    const T squared = plane[0] * plane[0] + plane[1] * plane[1];
    const T gain = camera[6] * (1.0 + squared * (camera[7] + squared * camera[8]));
    for (int axis : {0, 1}) error[axis] = gain * plane[axis] - pixel[axis];
    return true;
  }
};

template <class T>
std::vector<T> receive(size_t count) {
  std::vector<T> values(count);
  std::cin.read(reinterpret_cast<char*>(values.data()), count * sizeof(T));
  return values;
}

void send(const std::vector<double>& values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
}

int main(int, char** arguments) {
  std::cin.exceptions(std::ios::failbit);
  const auto counts = receive<int64_t>(3);
  auto cameras = receive<double>(9 * counts[0]), points = receive<double>(3 * counts[1]);
  const auto camera_index = receive<int64_t>(counts[2]), point_index = receive<int64_t>(counts[2]);
  const auto pixels = receive<double>(2 * counts[2]);

  ceres::Problem problem;
  ceres::Solver::Options options;
  // Telling Ceres to eliminate the points saves it the search for an ordering.
  options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>();
  for (int64_t row = 0; row < counts[2]; ++row) {
    double *camera = &cameras[9 * camera_index[row]], *point = &points[3 * point_index[row]];
    using Cost = ceres::AutoDiffCostFunction<Reprojection, 2, 9, 3>;
    problem.AddResidualBlock(new Cost(new Reprojection{&pixels[2 * row]}), nullptr, camera, point);
    options.linear_solver_ordering->AddElementToGroup(point, 0);
    options.linear_solver_ordering->AddElementToGroup(camera, 1);
  }
  if (!ceres::StringToLinearSolverType(arguments[1], &options.linear_solver_type)) return 2;
  options.preconditioner_type = ceres::SCHUR_JACOBI;
  options.num_threads = std::stoi(arguments[2]);
  options.max_num_iterations = 200;
  options.logging_type = ceres::SILENT;

  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  send(cameras);
  send(points);
  send({summary.total_time_in_seconds});
  for (const auto& step : summary.iterations) send({step.cumulative_time_in_seconds, step.cost});
  return !summary.IsSolutionUsable();
}
