#include "core/glm/outcome.hpp"

#include "core/data/checks.hpp"
#include "core/data/pass.hpp"

namespace bayeslin::glm {

Outcome Outcome::slice(Index first, Index count) const {
  Outcome part{data.slice(first, count), {}, {}};
  if (offset) part.offset = offset->slice(first, count);
  if (trials) part.trials = trials->slice(first, count);
  return part;
}

void OutcomeBlock::load(const Outcome& outcome, Index first) {
  count = std::min(Terms::kRows, outcome.data.rows() - first);
  outcome.data.y.copy(first, count, y, 1);
  outcome.data.weights(first, count, frequency);
  std::copy_n(frequency, count, amount);
  std::fill_n(offset, count, 0.0);
  std::fill_n(trials, count, 1.0);
  if (outcome.offset) outcome.offset->copy(first, count, offset, 1);
  if (!outcome.trials) return;
  outcome.trials->copy(first, count, trials, 1);
  for (Index i = 0; i < count; ++i) {
    amount[i] *= trials[i];
    if (trials[i] > 0) {
      y[i] /= trials[i];
    } else {  // a row with no trials is no row, and can have no success
      frequency[i] = 0;
      y[i] = y[i] == 0 ? 0 : kLargestValue;
    }
  }
}

Vector take_outcome_census(const Family& family, const Outcome& outcome) {
  constexpr Index kChunk = 1 << 15;
  if (outcome.data.y.columns() != 1)
    refuse("y has ", outcome.data.y.columns(), " targets, but a family takes one. Fit each alone");
  const auto likelihood = make_likelihood(family);
  const Vector none = Vector::Zero(OutcomeCensus::kSize);
  return add_up(outcome.data, kChunk, 100, none, [&](const Data& data, Index start) {
    const Outcome part = outcome.slice(start, data.rows());
    double sums[OutcomeCensus::kSize] = {};
    OutcomeBlock rows;
    // Most targets repeat a few values, so the last answers for zero and for others are kept.
    struct Known {
      double y = -kInfinity, trials = 0, least = 0, best = 0;
    } known[2];
    for (Index first = 0; first < data.rows(); first += Terms::kRows) {
      rows.load(part, first);
      for (Index i = 0; i < rows.count; ++i) {
        const double y = rows.y[i], trials = rows.trials[i], frequency = rows.frequency[i];
        const auto place = [&] { return data.y.place(first + i, 0); };
        if (!is_usable(rows.offset[i])) refuse_value("the offset", place(), rows.offset[i]);
        if (!is_usable_weight(frequency)) check_rows(data, first + i, 1);
        Known& last = known[y != 0];
        if (!(y == last.y && trials == last.trials)) {
          if (!is_usable_weight(trials)) refuse_value("trials", place(), trials);
          if (!is_usable(y)) check_rows(data.y, first + i, 1);
          if (const char* const rule = likelihood->requirement(y)) {
            refuse(data.y.name(), " holds ", format_number(data.y.row(first + i)[0], "%.10g"),
                   " at ", place(), ", but a ", family.name, " target must be ", rule);
          }
          last = {y, trials, likelihood->least_loss(y), likelihood->best_log_likelihood(y, trials)};
        }
        sums[OutcomeCensus::kRows] += frequency;
        sums[OutcomeCensus::kTrials] += rows.amount[i];
        sums[OutcomeCensus::kTotal] += rows.amount[i] * y;
        sums[OutcomeCensus::kAboveZero] += frequency * double(y > 0);
        sums[OutcomeCensus::kBelowOne] += frequency * double(y < 1);
        sums[OutcomeCensus::kNotBinary] += frequency * double(((y != 0) & (y != 1)) | (trials > 1));
        sums[OutcomeCensus::kLeastLoss] += rows.amount[i] * last.least;
        sums[OutcomeCensus::kBest] += frequency * last.best;
      }
    }
    return Vector(Numbers(sums, OutcomeCensus::kSize));
  });
}

}  // namespace bayeslin::glm
