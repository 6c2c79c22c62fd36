#include "core/stream/growth.hpp"

#include "core/base/errors.hpp"

namespace bayeslin {
namespace {

Indices features_by(Index row, const Indices& firsts) {
  Indices columns;
  for (Index j = 0; j < length(firsts); ++j) {
    if (firsts[j] <= row) columns.push_back(j);
  }
  return columns;
}

// For each of `columns`, its place in `present`, or -1. Both rise.
Sources sources_among(const Indices& columns, const Indices& present) {
  Sources sources;
  Index next = 0;
  for (const Index j : columns)
    sources.push_back(next < length(present) && present[next] == j ? next++ : -1);
  return sources;
}

Beliefs beliefs_about(const Indices& columns, const Beliefs& all) {
  const Index d = length(columns), first = all.drift.size() - all.penalty.size();
  Vector diagonal(d), mean(d), drift = all.drift.head(all.drift.size() > 0 ? first + d : 0);
  place_by(columns, all.penalty.diagonal.data(), diagonal.data());
  place_by(columns, all.penalty.mean.data(), mean.data());
  if (drift.size() > 0) place_by(columns, all.drift.data() + first, drift.data() + first);
  return {Prior::from_diagonal(diagonal, mean), {}, drift};
}

}  // namespace

Sources Growth::sources() const {
  return sources_among(features_by(std::numeric_limits<Index>::max(), firsts),
                       features_by(-1, firsts));
}

void Growth::in_stages(const Feed& feed, Index features, const Trace& trace,
                       const std::function<void(const Sources&, const Beliefs&)>& widen,
                       const std::function<void(const Stage&, const Trace&)>& take) const {
  const Index all = feed.data.x.columns(), total = feed.data.rows();
  Indices present = features_by(-1, firsts);
  require_intact(length(firsts) == all && length(features_by(total - 1, firsts)) == all &&
                     length(present) == features && beliefs.penalty.size() == all,
                 "the growth");
  for (Index first = 0, count; first < total; first += count) {
    count = total - first;
    for (const Index row : firsts) {
      if (row > first) count = std::min(count, row - first);
    }
    const Indices columns = features_by(first, firsts);
    const Index d = length(columns);
    if (d > length(present))
      widen(sources_among(columns, present), beliefs_about(columns, beliefs));
    present = columns;
    if (d == all) return take({first, count}, trace.from(first, all));

    const Index traced = trace.estimates ? count : 0;
    Matrix estimates(d + 1, traced), deviations(d + 1, traced);
    Trace stage_trace = trace.from(first, all);
    if (traced > 0)
      stage_trace.estimates = estimates.data(), stage_trace.deviations = deviations.data();
    take({first, count, columns}, stage_trace);
    for (Index i = 0; i < traced; ++i) {
      const Trace row = trace.from(first + i, all);
      std::fill_n(row.estimates, all + 1, 0.0);
      std::fill_n(row.deviations, all + 1, kInfinity);
      for (Index j = 0; j <= d; ++j) {
        const Index place = j == 0 ? 0 : columns[j - 1] + 1;
        row.estimates[place] = estimates(j, i);
        row.deviations[place] = deviations(j, i);
      }
    }
  }
}

}  // namespace bayeslin
