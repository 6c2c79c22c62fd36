#include "core/models/hierarchical/criterion.hpp"

namespace bayeslin::hierarchical {

std::vector<Entry> free_entries(const Design& design) {
  std::vector<Entry> entries;
  for (Index t = 0; t < length(design.terms); ++t) {
    for (Index j = 0; j < design.terms[t].size(); ++j) {
      for (Index i = j; i < (design.diagonal ? j + 1 : design.terms[t].size()); ++i)
        entries.push_back({t, i, j});
    }
  }
  return entries;
}

double criterion_value(const Design& design, double log_det, double residual) {
  return log_det + design.dof() * (1 + kLogTwoPi + std::log(residual / design.dof()));
}

void Evaluation::profile(const Design& design, double log_det, double residual) {
  const double noise = residual / design.dof();
  for (Matrix& own : observed) own /= noise;
  const std::vector<Entry> entries = free_entries(design);
  Vector along(length(entries));  // yᵀPw/σ²
  for (Index k = 0; k < along.size(); ++k) {
    const auto [term, i, j] = entries[k];
    along[k] = (i == j ? 1 : 2) * observed[term](i, j);
  }
  information /= noise;
  for (Index k = 0; k < along.size(); ++k) information.col(k) -= along[k] / design.dof() * along;
  value = criterion_value(design, log_det, residual);
  if (!std::isfinite(value) || !information.allFinite()) value = kInfinity;
}

}  // namespace bayeslin::hierarchical
