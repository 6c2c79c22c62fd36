#include "core/stream/reader.hpp"

#include <atomic>

#include "core/base/parallel.hpp"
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

bool RowReader::read_piece(Index first, Index at, Index count, bool is_in_place) {
  const Data& data = feed_.data;
  const Index stride = rules_.stride(), from = first + at;
  const double* x = is_in_place ? data.x.plain_rows() + from * stride : &x_[at * stride];
  if (!columns_.empty()) {
    double* const wide = &wide_[at * data.x.columns()];
    data.x.copy(from, count, wide, data.x.columns());
    for (Index i = 0; i < count; ++i)
      place_by(columns_, wide + i * data.x.columns(), &x_[(at + i) * stride]);
  } else if (!is_in_place && rules_.features > 0) {
    data.x.copy(from, count, &x_[at * stride], stride);
  }
  data.y.copy(from, count, &y_[at], 1);
  data.weights(from, count, &weights_[at]);
  for (Index i = 0; feed_.times.ticks && i < count; ++i) {
    if (feed_.times.ticks[from + i] == Times::kMissing) refuse("time is missing at row ", from + i);
    times_[size_t(at + i)] = feed_.times[from + i];
  }
  const auto weights = Numbers(&weights_[at], count).array();
  const bool are_weights_plain = !data.weight || (weights >= 0 && weights <= kLargestValue).all();
  double precision = data.weight ? weights.maxCoeff() : 1;
  if (feed_.scales) {
    feed_.scales->copy(from, count, &spreads_[at], 1);
    for (Index i = 0; i < count; ++i) spreads_[at + i] = spread_of(spreads_[at + i], from + i);
    precision /= Numbers(&spreads_[at], count).minCoeff();
  }
  return are_weights_plain &&
         rules_.accepts(x, count * stride, std::sqrt(squared_norm(&y_[at], count)), precision);
}

CheckedRows RowReader::read(Index first, Index count) {
  const Rows& x = feed_.data.x;
  const Index stride = rules_.stride(), piece = 16384 / stride + 4;
  // Features stay in place if they need no padding.
  const bool is_in_place =
      columns_.empty() && rules_.features == stride && x.plain_rows() && x.plain_stride() == stride;
  if (!is_in_place && x_.size() == 0) x_ = Buffer(y_.size() * stride);
  CheckedRows rows{count, stride, is_in_place ? x.plain_rows() + first * stride : x_.data(),
                   y_.data(), weights_.data()};
  if (feed_.scales) rows.spreads = spreads_.data();
  if (feed_.times.ticks) rows.times = times_.data();
  if (!feed_.indicators.empty()) rows.indicators = &feed_.indicators;
  std::atomic<bool> is_plain(true);
  if (count <= piece) {
    if (rules_.features > 0) rows.upcoming = x.upcoming(first + count, count);
    is_plain = read_piece(first, 0, count, is_in_place);
  } else {
    parallel_for(ceil_divide(count, piece), 40 * double(count * stride), [&](Index task) {
      if (!read_piece(first, task * piece, std::min(piece, count - task * piece), is_in_place))
        is_plain = false;
    });
  }
  if (!is_plain) check_each(first, rows);
  for (Index i = 0; rules_.family && i < count; ++i)
    rules_.family->require_target(rows.y[i], rows.weights[i], first + i);
  return rows;
}

void RowReader::check_each(Index first, CheckedRows& rows) {
  const Data& data = feed_.data;
  if (x_.size() == 0) x_ = Buffer(y_.size() * rows.stride);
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
