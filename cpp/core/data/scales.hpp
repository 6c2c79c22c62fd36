// Known noise scales: Var εᵢ = σ² sᵢ². Dividing a row by its s makes its noise like the others', so
// it weighs 1 / s² in every sum, and still counts as one row.
#pragma once

#include "core/base/errors.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

// The fourth power of a scale within these limits is still far from overflow and underflow.
inline constexpr double kSmallestScale = 1e-60, kLargestScale = 1e60;

// The two totals of rows with noise scales that cannot be recovered from their weights. Both are
// zero for rows without scales.
struct Scaling {
  double count = 0;       // Σ frequency
  double log_scales = 0;  // Σ frequency ln s

  static Scaling of(const Data& data);
  explicit operator bool() const { return count > 0; }
  void operator+=(const Scaling& other) {
    count += other.count;
    log_scales += other.log_scales;
  }

  void validate() const {
    require_intact(count >= 0 && std::isfinite(count + log_scales), "the count of scaled rows");
  }
  template <class Archive>
  void fields(Archive& field) {
    field("count", count);
    field("log_scales", log_scales);
  }
};

// Refuses the first scale that is missing or out of range.
void check_scales(const Rows& scales);

// Returns the same rows, with their noise multiplied by these scales. The result keeps a copy of
// the scales.
Data with_scales(const Data& data, const Rows& scales);

}  // namespace bayeslin
