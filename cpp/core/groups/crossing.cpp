#include "core/groups/crossing.hpp"

#include "core/base/errors.hpp"
#include "core/solve/level_factor.hpp"

namespace bayeslin::hierarchical {

bool Crossing::is_estimated() const {
  constexpr double kMostWorkToForm = 2e9;
  return table.all_places() - (table.factors() - 1) > kMostExactLevels ||
         LevelFactor::work_to_form(table) > kMostWorkToForm;
}

void Crossing::validate() const {
  table.validate();
  Indices sorted = order;
  std::sort(sorted.begin(), sorted.end());
  bool is_intact = table.factors() > 1 && table.has_every_level() &&
                   length(order) == table.factors() && first_weights.size() == table.sizes[0] &&
                   place_weights.size() == table.all_places() && first_weights.allFinite() &&
                   place_weights.allFinite() && (first_weights.array() > 0).all() &&
                   (place_weights.array() >= 0).all();
  for (Index f = 0; f < length(sorted); ++f) is_intact = is_intact && sorted[f] == f;
  require_intact(is_intact, "the table of the factors");
}

}  // namespace bayeslin::hierarchical
