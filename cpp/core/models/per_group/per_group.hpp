// A separate fit for each group, of any model that is a function of the moments.
#pragma once

#include <cstdint>

#include "core/moments/grouped.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin {

// A model's fit to one group's moments.
struct GroupFit {
  Matrix coef;  // a column for each target
  Vector intercept;
  std::vector<Posterior> posteriors = {};  // if the model has them
  bool wants_precise = false, is_accurate = true, has_converged = true;

  static GroupFit of(std::vector<Posterior> posteriors, bool wants_precise);
};

struct GroupModel {
  std::function<GroupFit(const Moments&)> fit;
  bool fit_intercept = true;
  bool has_posteriors = false;
  std::optional<double> penalty = {};  // if it is ridge with one penalty, or least squares
  bool passes_through_mean = fit_intercept;

  Indices columns = {};  // the features of the moments that it uses, in order
  // The indicators among those columns. Under a penalty, a group may lack a level.
  Indices indicators = {};
};

enum class GroupStatus : std::int8_t {
  ok,
  no_rows,
  refused,
  too_few_rows,
  constant_column,
  redundant_columns,
  not_converged,
  inaccurate,
};

// The moments of every group, and precise ones for some: group g's are those at places[g], unless
// that is negative.
struct GroupSources {
  const GroupedMoments& moments;
  const GroupedMoments* precise = nullptr;
  const Code* places = nullptr;

  bool has_precise(Index g) const { return precise && places[g] >= 0; }
  Moments of(Index g, const GroupModel& model) const;
};

// Each array has an entry for each group. That of `parameters` holds, target by target, the
// coefficients and then the intercept, which are NaN for a group with no fit.
struct GroupResults {
  double* parameters;
  GroupStatus* status;
  bool* wants_precise;
};

// Fits every group, or if some have precise moments, only those. Returns the reason for the first
// group that was refused, if any was.
std::string fit_groups(const GroupModel& model, const GroupSources& sources, GroupResults results);

// Writes the mean of each row i, under the parameters of group codes[i], to row i of `means`.
void predict_groups(const GroupModel& model, const GroupedMoments& moments,
                    const double* parameters, const Rows& rows, const Code* codes, double* means);

// The functions below need the groups' posteriors, and return this. They refit each group that they
// need, which costs less than keeping a million posteriors would.
struct GroupUncertainty {
  Matrix dof;  // a row for each target, and a column for each group asked for
  bool trusts_noise = true;
};

// Writes the std of each row i, which belongs to group groups[codes[i]].
GroupUncertainty predict_group_stds(const GroupModel& model, const GroupSources& sources,
                                    const Rows& rows, const Code* codes,
                                    const std::vector<Code>& groups, bool include_noise,
                                    double* stds);

// Writes the deviations of every group's parameters, laid out like the parameters, and its noise
// for each target.
GroupUncertainty group_deviations(const GroupModel& model, const GroupSources& sources,
                                  double* deviations, double* noise_variances);

}  // namespace bayeslin
