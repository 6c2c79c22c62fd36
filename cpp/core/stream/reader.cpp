#include "core/stream/reader.hpp"

#include "core/data/checks.hpp"
#include "core/data/scales.hpp"
#include "core/kernels/triangle.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/stream_prior.hpp"

namespace bayeslin {

Index RowRules::stride() const {
  return round_up(std::max<Index>(features, 1), triangle_width(features));
}

bool RowRules::accepts(const double* x, Index size, double y, double precision) const {
  const double limit = precision > 1 ? largest_value / std::sqrt(precision) : largest_value;
  return is_usable_weight(precision) && squared_norm(x, size) <= square(limit) &&
         square(y) * std::max(precision, 1.0) <= square(StreamPrior::kLargestInStream);
}

bool RowRules::fill_gaps(double* x, double& y, double& weight) const {
  if (!skips_missing || !is_usable_weight(weight)) return false;
  bool is_blank = false;
  for (Index j = 0; j < features; ++j) {
    if (std::isnan(x[j])) x[j] = 0, is_blank = true;
  }
  if (is_blank || std::isnan(y)) weight = 0;
  if (std::isnan(y)) y = 0;
  return is_blank;
}

double spread_of(double scale, Index row) {
  if (scale >= kSmallestScale && scale <= kLargestScale) return square(scale);
  refuse("noise_scale is ", std::isnan(scale) ? "missing" : as_text(scale),
         row < 0 ? "" : " at row " + as_text(row),
         scale > 0 ? ", but must be between 1e-60 and 1e60" : ", but must be greater than 0");
}

void refuse_time_order(Index row, const char* whose) {
  refuse("time runs backwards", row < 0 ? "" : " at row " + as_text(row),
         ": it is earlier than that of ", whose, ". Sort the rows by time");
}

RowReader::RowReader(const Feed& feed, const RowRules& rules, Index most_rows, Indices columns)
    : feed_(feed),
      rules_(rules),
      columns_(std::move(columns)),
      wide_(columns_.empty() ? 0 : most_rows * feed.data.x.columns()),
      x_(most_rows * rules.stride()),
      y_(most_rows),
      weights_(most_rows),
      spreads_(feed.scales ? most_rows : 0),
      times_(feed.times.ticks ? most_rows : 0) {
  const Data& data = feed.data;
  if ((columns_.empty() ? data.x.columns() : length(columns_)) != rules.features)
    refuse("X has ", data.x.columns(), " features, but the stream has ", rules.features);
  if (data.y.columns() != 1) refuse("y has ", data.y.columns(), " targets, but a stream takes one");
  if (feed.scales && (feed.scales->rows() != data.rows() || feed.scales->columns() != 1))
    refuse("noise_scale has ", feed.scales->rows(), " rows, but X has ", data.rows());
}

CheckedRows RowReader::read(Index first, Index count) {
  const Data& data = feed_.data;
  const Index stride = rules_.stride();
  CheckedRows rows{count, stride, x_.data(), y_.data(), weights_.data()};
  if (!feed_.indicators.empty()) rows.indicators = &feed_.indicators;
  // Features stay in place if they need no padding.
  if (!columns_.empty()) {
    data.x.copy(first, count, wide_.data(), data.x.columns());
    for (Index i = 0; i < count; ++i)
      place_by(columns_, &wide_[i * data.x.columns()], &x_[i * stride]);
  } else if (rules_.features == stride && data.x.plain_rows() && data.x.plain_stride() == stride) {
    rows.x = data.x.plain_rows() + first * stride;
  } else if (rules_.features > 0) {
    data.x.copy(first, count, x_.data(), stride);
  }
  if (rules_.features > 0) rows.upcoming = data.x.upcoming(first + count, count);
  data.y.copy(first, count, y_.data(), 1);
  data.weights(first, count, weights_.data());
  if (feed_.times.ticks) {
    for (Index i = 0; i < count; ++i) {
      if (feed_.times.ticks[first + i] == Times::kMissing)
        refuse("time is missing at row ", first + i);
      times_[i] = feed_.times[first + i];
    }
    rows.times = times_.data();
  }
  const auto weights = weights_.head(count).array();
  const bool are_weights_plain = !data.weight || (weights >= 0 && weights <= kLargestValue).all();
  double precision = data.weight ? weights.maxCoeff() : 1;
  if (feed_.scales) {
    feed_.scales->copy(first, count, spreads_.data(), 1);
    for (Index i = 0; i < count; ++i) spreads_[i] = spread_of(spreads_[i], first + i);
    rows.spreads = spreads_.data();
    precision /= spreads_.head(count).minCoeff();
  }
  if (!are_weights_plain ||
      !rules_.accepts(rows.x, count * stride, std::sqrt(squared_norm(rows.y, count)), precision))
    check_each(first, rows);
  return rows;
}

void RowReader::check_each(Index first, CheckedRows& rows) {
  const Data& data = feed_.data;
  if (rows.x != x_.data()) std::copy_n(rows.x, rows.count * rows.stride, x_.data());
  blanks_.resize(y_.size());
  rows.x = x_.data();
  rows.blanks = blanks_.data();
  for (Index i = 0; i < rows.count; ++i) {
    blanks_[i] = rules_.fill_gaps(&x_[i * rows.stride], y_[i], weights_[i]);
    const Row row = rows[i];
    if (is_usable_weight(row.weight) &&
        rules_.accepts(row.x, rules_.features, row.y, row.precision()))
      continue;
    for (Index j = 0; j < rules_.features; ++j) {
      if (!is_usable(row.x[j]))
        refuse_value(data.x.name(), data.x.place(first + i, columns_.empty() ? j : columns_[j]),
                     row.x[j]);
    }
    if (!is_usable(row.y)) check_rows(data.y, first + i, 1);
    if (!is_usable_weight(row.weight))
      refuse_value(data.weight->name(), data.weight->place(first + i, 0), row.weight);
    refuse("row ", first + i, " is too large for this stream and its prior: the squares would ",
           "overflow. Rescale the data");
  }
}

}  // namespace bayeslin
