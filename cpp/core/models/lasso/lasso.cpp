#include "core/models/lasso/lasso.hpp"

#include "core/base/memory.hpp"
#include "core/models/lasso/path_solver.hpp"

namespace bayeslin {
namespace {

std::variant<GramColumns, DenseColumns, SparseColumns> design_of(System system) {
  if (system.is_wide()) return DenseColumns(std::move(system));
  return GramColumns(std::move(system));
}

std::shared_ptr<const UsedColumns> used_columns(const Rows& x) {
  return x.sparse() && !x.sparse()->by_rows ? std::make_shared<UsedColumns>(*x.sparse()) : nullptr;
}

std::variant<GramColumns, DenseColumns, SparseColumns> design_of(const Data& data,
                                                                 const UsedColumns* used,
                                                                 bool fit_intercept) {
  if (!used) return DenseColumns(data, fit_intercept);
  return SparseColumns({Rows::of(used->matrix()), data.y, data.weight}, fit_intercept);
}

// A feature that varies too little to be squared never enters the fit. That is right only under a
// penalty that would keep it out anyway, so this refuses it under any other.
void require_resolved(const System& summary, Index target, const LassoOptions& options,
                      double alpha, const UsedColumns* used) {
  const double smallest = std::sqrt(kSmallestScatter);
  const Vector rounding = summary.rounding();
  for (Index j = 0; j < summary.x_norms.size(); ++j) {
    if (summary.x_norms[j] >= smallest || summary.x_norms[j] <= rounding[j]) continue;
    const double factor = options.penalty_factor.size() > 0 ? options.penalty_factor[j] : 1;
    const double penalty = alpha * options.l1_ratio * factor * summary.weight;
    if (!options.standardize && penalty >= smallest * summary.y_norms[target]) continue;
    refuse("X, column ", used ? used->original(j) : j,
           ", varies by too little: its squares would underflow. Rescale the data");
  }
}

}  // namespace

LassoProblem::LassoProblem(const Moments& moments, bool fit_intercept)
    : design_(design_of(System(moments, fit_intercept))) {}

LassoProblem::LassoProblem(const Data& data, bool fit_intercept)
    : used_(used_columns(data.x)), design_(design_of(data, used_.get(), fit_intercept)) {}

LassoOptions LassoProblem::for_design(LassoOptions options) const {
  const Index given = options.penalty_factor.size();
  if (given > 0 && given != features())
    refuse("penalty_factor has length ", given, ", but X has ", features(), " features");
  if (options.deviations.size() > 0 && options.deviations.size() != features())
    refuse("the deviations do not match the features");
  if (used_) options.deviations = used_->pick(options.deviations);
  if (used_) options.penalty_factor = used_->pick(options.penalty_factor);
  return options;
}

Profile LassoProblem::profile() const {
  const System& summary = std::visit(
      [](const ScaledColumns& design) -> const System& { return design.summary; }, design_);
  Profile all{summary.weight, Vector::Zero(features()), Vector::Zero(features())};
  for (Index j = 0; j < summary.x_norms.size(); ++j) {
    const Index place = used_ ? used_->original(j) : j;
    all.mean[place] = summary.x_mean.origin[j];
    all.deviation[place] = summary.x_norms[j] / std::sqrt(summary.weight);
  }
  return all;
}

Index LassoProblem::features() const {
  if (used_) return used_->all_columns();
  return std::visit([](const ScaledColumns& design) { return design.features(); }, design_);
}

double LassoProblem::largest_alpha(Index target, const LassoOptions& given) {
  const LassoOptions options = for_design(given);
  const auto find = [&](auto& columns) {
    const double alpha = PathSolver(columns, target, options).alpha();
    require_resolved(columns.summary, target, options, alpha, used_.get());
    return alpha;
  };
  return std::visit(find, design_);
}

Vector LassoProblem::grid(Index target, const LassoOptions& options, Index count, double eps) {
  require_memory(double(count), 1, 32);
  const double largest = std::min(largest_alpha(target, options), kHuge);
  Vector alphas(count);
  for (Index a = 0; a < count; ++a) {
    const double share = a == 0 ? 1 : std::pow(eps, double(a) / double(count - 1));
    // With nothing to explain, any penalty gives the same fit.
    alphas[a] = std::max((largest > 0 ? largest : 1) * share, kSmallestSquare);
  }
  return alphas;
}

LassoPath LassoProblem::path(Index target, const Vector& alphas, const LassoOptions& given,
                             const Vector& start) {
  const LassoOptions options = for_design(given);
  const auto follow = [&](auto& columns) {
    PathSolver solver(columns, target, options);
    if (alphas.size() > 0)
      require_resolved(columns.summary, target, options, alphas.minCoeff(), used_.get());
    if (start.size() == features()) solver.start_from(used_ ? used_->pick(start) : start);
    return solver.follow(alphas);
  };
  LassoPath fits = std::visit(follow, design_);
  for (LassoFit& fit : fits) {
    for (Index& j : fit.features) j = used_ ? used_->original(j) : j;
  }
  return fits;
}

}  // namespace bayeslin
