// A copy of about `most` rows, spread evenly over any number of them, or of all if they are fewer.
//
// Of N rows with weight, row i is kept if the fraction of i φ is below most / N, where φ is the
// golden ratio. That follows no period in the rows. Each row remembers its fraction, so two samples
// merge into the sample of all their rows.
#pragma once

#include "core/data/keys.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

class Sample {
 public:
  Sample() = default;
  // `first_row` is the number of the first of these rows in the whole data. The values are not
  // checked.
  Sample(const Data& data, Index first_row, Index most);

  Sample merged(const Sample& other) const;  // both must have the same columns

  bool is_whole() const { return seen_ <= most_; }
  Data data() const;  // it borrows this sample

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("most", most_);
    field("seen", seen_);
    field("targets", targets_);
    field("has_frequencies", has_frequencies_);
    field("has_scales", has_scales_);
    field("layout", layout_);
    field("fractions", fractions_);
    field("values", values_);
    field("codes", codes_);
  }

 private:
  Index categoricals() const;
  double share() const { return is_whole() ? 1 : double(most_) / double(seen_); }

  Index most_ = 0, seen_ = 0, targets_ = 0;
  bool has_frequencies_ = false, has_scales_ = false;
  // Each segment's number of columns n, stored as -1 - n for a categorical.
  Indices layout_;
  Vector fractions_;
  Matrix values_;            // a column for each row: its numbers, targets, frequency and scale
  std::vector<Code> codes_;  // each row's levels in turn
};

// Returns, for each share, the least value that has that much of the weight at or below it.
Vector weighted_quantiles(const Vector& values, const Vector& weights, const Vector& shares);

}  // namespace bayeslin
