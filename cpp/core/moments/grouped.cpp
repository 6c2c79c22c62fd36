#include "core/moments/grouped.hpp"

#include <numeric>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/by_group.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/householder.hpp"
#include "core/kernels/level_sweep.hpp"
#include "core/kernels/short_runs.hpp"

namespace bayeslin {
namespace {

using GroupSpan = GroupEntries<double>;

GroupSpan span_of(GroupedMoments& moments, Index g) {
  return {moments.table.col(g).data(), moments.columns()};
}

Index table_height(Index columns, bool diagonal) {
  return GroupView::size(columns) - (diagonal ? packed_at(0, columns - 1) : 0);
}

Index groups_at_once(const GroupedMoments& moments) { return 1 + (1 << 15) / moments.table.rows(); }

// Calls visit(first, end) on threads, for ranges of groups that depend on the shape alone.
template <class Visit>
void for_group_ranges(const GroupedMoments& moments, Visit visit) {
  const Index step = groups_at_once(moments);
  parallel_for(ceil_divide(moments.groups(), step), 16.0 * double(moments.table.size()),
               [&](Index i) { visit(i * step, std::min(moments.groups(), (i + 1) * step)); });
}

Matrix upper_triangle(GroupView group) {
  Matrix upper = Matrix::Zero(group.columns, group.columns);
  for (Index j = 0; j < group.columns; ++j)
    std::copy_n(group.packed() + packed_at(0, j), j + 1, &upper(0, j));
  return upper;
}

void store_triangle(const Matrix& upper, GroupSpan group) {
  for (Index j = 0; j < group.columns; ++j)
    std::copy_n(&upper(0, j), j + 1, group.packed() + packed_at(0, j));
}

// Adds rows, or other groups, to groups. It holds the scratch memory for that.
class GroupAdder {
 public:
  explicit GroupAdder(const GroupedMoments& kind)
      : features_(kind.features),
        width_(kind.columns()),
        stride_(round_up(width_, kPerCacheLine)),
        longest_(std::clamp<Index>(kFirstLevelBytes / (8 * stride_), 96, 256)),
        size_(kind.table.rows()),
        precise_(kind.precise),
        diagonal_(kind.diagonal),
        offset_(width_),
        weights_(longest_) {}

  // A row's weight, if there are weights, follows its values.
  void add_rows(GroupSpan group, const GroupRun& run, const Data& data) {
    group.rows() += double(run.count);
    for (Index done = 0; done < run.count; done += longest_) {
      const Index count = std::min(longest_, run.count - done);
      if (done > 0) poll_interrupt();
      if (add_piece(group, run.rows + done, count, data.weight.has_value())) continue;
      check_rows(data, 0, data.rows());
      require_finite(group);
    }
  }

  void add_group(GroupSpan group, GroupView other, bool is_precise) {
    group.rows() += other.rows();
    if (other.weight() == 0) return;
    if (group.weight() == 0 && is_precise == precise_) {
      std::copy(&other.weight(), other.values + size_, &group.weight());
      return;
    }
    const Index count = is_precise ? width_ : 0;
    reserve(count);
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j < width_; ++j) row(i)[j] = j < i ? 0 : other.second_moment(i, j);
    }
    for (Index k = 0; k < size_ - (group.packed() - group.values) && !is_precise; ++k)
      group.packed()[k] += other.packed()[k];
    add_centred(group, count, other.weight(), other.origin(), other.offset());
    require_finite(group);
  }

 private:
  double* row(Index i) { return centred_.data() + i * stride_; }
  void reserve(Index count) {
    if (centred_.size() <= count * stride_) centred_ = Buffer((2 * count + 1) * stride_);
  }

  // Returns whether the values and the sums are sure to be in range.
  bool add_piece(GroupSpan group, const double* const* rows, Index count, bool is_weighted) {
    Index heaviest = 0;
    double total = is_weighted ? 0 : double(count);
    bool is_sound = true;
    for (Index r = 0; r < count && is_weighted; ++r) {
      total += weights_[r] = rows[r][width_];
      if (weights_[r] > weights_[heaviest]) heaviest = r;
      is_sound = is_sound && is_usable_weight(weights_[r]) &&
                 (weights_[r] >= 1 || std::all_of(rows[r], rows[r] + width_, is_usable));
    }
    if (!is_sound || total == 0) return is_sound;
    reserve(count);
    centre_run(rows, count, width_, rows[heaviest], is_weighted ? weights_.data() : nullptr, total,
               offset_.data(), row(0));
    add_centred(group, count, total, rows[heaviest], offset_.data());
    return first_beyond(group, square(kLargestValue)) == width_;
  }

  // Adds the first `count` scratch rows, which have this weight and are centred on this mean. One
  // more row carries the distance between the two means.
  void add_centred(GroupSpan group, Index count, double weight, const double* origin,
                   const double* offset) {
    const double before = group.weight(), total = group.weight() += weight;
    const double root = std::sqrt(before * (weight / total));
    // Stepping from the heavier side keeps a far-off row of little weight from costing digits.
    const bool is_heavier = weight > before;
    const double share = (is_heavier ? -before : weight) / total;
    for (Index j = 0; j < width_; ++j) {
      const TwoDoubles old{group.origin()[j], group.offset()[j]};
      const double difference = (origin[j] - old.high) + (offset[j] - old.low);
      const TwoDoubles from = is_heavier ? TwoDoubles{origin[j], offset[j]} : old;
      const TwoDoubles mean = from + TwoDoubles{share * difference, 0};
      row(count)[j] = root * difference;
      group.origin()[j] = mean.high;
      group.offset()[j] = mean.low;
    }
    if (diagonal_) return add_squares(row(0), count + 1, width_, group.packed());
    precise_ ? reflect(group, count + 1) : multiply(group, count + 1);
  }

  void multiply(GroupSpan group, Index count) {
    add_outer_products(row(0), count, width_, group.packed());
    for (Index j = 0; j < width_; ++j) {
      double& squares = group.second_moment(j, j);
      for (Index i = 0; i < count && squares == 0; ++i)
        if (row(i)[j] != 0) squares = kTraceOfScatter;
    }
  }

  void reflect(GroupSpan group, Index count) {
    Matrix root = upper_triangle({group.values, width_});
    Block block(count, width_);
    block.resize(count);
    for (Index j = 0; j < width_; ++j)
      for (Index i = 0; i < count; ++i) block.column(j)[i] = row(i)[j];
    absorb_block(root, block);
    store_triangle(root, group);
  }

  // Returns the first column whose sum of squares is not below `bound`, or else the number of
  // columns.
  Index first_beyond(GroupSpan group, double bound) const {
    for (Index j = 0; j < width_; ++j) {
      double squares = precise_ ? 0 : group.packed()[diagonal_ ? j : packed_at(j, j)];
      for (Index i = 0; i <= j && precise_; ++i) squares += square(group.second_moment(i, j));
      if (!(squares + group.weight() * square(group.origin()[j]) < bound)) return j;
    }
    return width_;
  }

  void require_finite(GroupSpan group) const {
    const Index j = first_beyond(group, kLargestSquare);
    if (j == width_) return;
    refuse("a group's sum of squares of ", j < features_ ? "X" : "y", ", column ",
           j < features_ ? j : j - features_, ", would overflow. Rescale the data or the weights");
  }

  Index features_, width_, stride_, longest_, size_;
  bool precise_, diagonal_;
  Buffer centred_;
  Vector offset_, weights_;
};

// Returns the diagonal moments of some rows, which need no sorting if their groups fit in cache.
GroupedMoments diagonal_of_few(const Data& part, const Code* codes, Index groups) {
  constexpr Index kRows = 256;
  const Rows joined = part.x.beside(part.y);
  const Index width = joined.columns(), padded = round_up(width, kPerCacheLine);
  const Index stride = kPerCacheLine + 3 * padded;
  Buffer table(groups * stride), rows(kRows * padded), weights(kRows);
  for (Index first = 0; first < part.rows(); first += kRows) {
    const Index count = std::min(kRows, part.rows() - first);
    poll_interrupt();
    if (!are_within(codes + first, count, std::numeric_limits<Code>::min(), groups))
      refuse("a row has no group");
    joined.copy(first, count, rows.data(), padded);
    if (part.weight) part.weights(first, count, weights.data());
    if (weights.head(count).minCoeff() < 0) check_rows(part, first, count);
    add_about_origins(rows.data(), count, width, part.weight ? weights.data() : nullptr,
                      codes + first, table.data());
  }
  if (!(table.head(table.size()).cwiseAbs().sum() < kLargestValue))
    check_rows(part, 0, part.rows());
  GroupedMoments moments =
      GroupedMoments::empty(part.x.columns(), part.y.columns(), groups, false, true);
  for (Index g = 0; g < groups; ++g) {
    const double *const found = &table[g * stride], *const origin = found + kPerCacheLine;
    const GroupSpan group = span_of(moments, g);
    group.rows() = found[0];
    group.weight() = found[1];
    for (Index j = 0; j < width && group.weight() > 0; ++j) {
      const double sum = origin[padded + j], offset = sum / group.weight();
      const TwoDoubles mean = exact_sum(origin[j], offset);
      group.origin()[j] = mean.high;
      group.offset()[j] = mean.low;
      group.packed()[j] = std::max(origin[2 * padded + j] - sum * offset, 0.0);
    }
  }
  return moments;
}

void add_by_group(const Data& data, const Code* codes, GroupedMoments& moments) {
  constexpr Index kCachedValues = 1 << 17, kRowsForGroup = 24, kLeastRows = 1 << 15;
  const Index groups = moments.groups(), step = std::max(kLeastRows, kRowsForGroup * groups);
  if (moments.diagonal && groups * moments.columns() <= kCachedValues && data.rows() >= step) {
    std::vector<Code> places(groups);
    std::iota(places.begin(), places.end(), 0);
    return parallel_in_order(
        ceil_divide(data.rows(), step), 64.0 * double(data.rows()), [&](Index i) {
          const Data part = data.slice(i * step, std::min(step, data.rows() - i * step));
          return [&, found = diagonal_of_few(part, codes + i * step, groups)] {
            moments.merge(found, places.data());
          };
        });
  }
  Rows joined = data.x.beside(data.y);
  if (data.weight) joined = joined.beside(*data.weight);
  const double flops = square(double(moments.columns() + 4));
  for_each_run(joined, codes, moments.groups(), flops, [&]() -> RunVisit {
    return [&, adder = GroupAdder(moments)](const GroupRun& run) mutable {
      adder.add_rows(span_of(moments, run.group), run, data);
    };
  });
}

Matrix scalings_of(const Data& data, const Code* codes, Index groups) {
  const Vector frequencies = data.frequencies();
  const Vector logs = frequencies.array() * data.scales().array().log();
  Matrix scalings = Matrix::Zero(2, groups);
  for (Index i = 0; i < data.rows(); ++i) {
    if (codes[i] < 0 || codes[i] >= groups) continue;
    scalings(0, codes[i]) += frequencies[i];
    scalings(1, codes[i]) += logs[i];
  }
  return scalings;
}

}  // namespace

GroupedMoments GroupedMoments::empty(Index features, Index targets, Index groups, bool precise,
                                     bool diagonal) {
  const Index columns = features + targets;
  const Index size = table_height(columns, diagonal);
  const std::string advice = "It holds the moments of " + as_text(groups) + " groups of " +
                             as_text(features) + " features. Use fewer of either";
  require_memory(double(groups), double(size), 2, advice.c_str());
  GroupedMoments moments{features, targets, precise, Matrix(size, groups), diagonal};
  prefer_huge_pages(moments.table);
  for_group_ranges(moments, [&](Index first, Index end) {
    moments.table.middleCols(first, end - first).setZero();
  });
  return moments;
}

Moments GroupedMoments::group(Index g) const {
  if (g < 0 || g >= groups() || diagonal) refuse("there is no group ", g);
  const GroupView view = (*this)[g];
  Moments moments;
  moments.features = features;
  moments.targets = targets;
  moments.precise = precise;
  moments.rows = Index(view.rows());
  moments.weight = view.weight();
  moments.scaling = scaling(g);
  moments.mean = {Numbers(view.origin(), columns()), Numbers(view.offset(), columns())};
  Matrix& second = moments.second_moments = upper_triangle(view);
  for (Index j = 0; j < columns() && !precise; ++j)
    for (Index i = 0; i < j; ++i) second(j, i) = second(i, j);
  return moments;
}

Moments GroupedMoments::pooled() const {
  if (diagonal) refuse("these moments have no cross-products");
  GroupedMoments parts =
      empty(features, targets, ceil_divide(groups(), groups_at_once(*this)), precise);
  for_group_ranges(*this, [&](Index first, Index end) {
    GroupAdder adder(*this);
    const GroupSpan part = span_of(parts, first / groups_at_once(*this));
    for (Index g = first; g < end; ++g) adder.add_group(part, (*this)[g], precise);
  });
  GroupedMoments total = empty(features, targets, 1, precise);
  GroupAdder adder(*this);
  for (Index g = 0; g < parts.groups(); ++g) adder.add_group(span_of(total, 0), parts[g], precise);
  if (is_scaled()) total.scalings = scalings.rowwise().sum();
  return total.group(0);
}

void GroupedMoments::merge(const GroupedMoments& other, const Code* places) {
  if (other.features != features || other.targets != targets || precise > other.precise ||
      diagonal != other.diagonal)
    refuse("cannot add grouped moments of another shape");
  if (other.is_scaled() != is_scaled() && table.row(1).any() && other.table.row(1).any()) {
    refuse("some of these rows have a noise_scale, and others have none. Give it for all of them: ",
           "noise_scale=1 says that a row's noise is σ itself");
  }
  if (other.is_scaled() && !is_scaled() && !table.row(1).any()) scalings.setZero(2, groups());
  for_group_ranges(other, [&](Index first, Index end) {
    GroupAdder adder(*this);
    for (Index g = first; g < end; ++g) {
      if (places[g] >= groups()) refuse("there is no group ", places[g]);
      if (places[g] < 0) continue;
      adder.add_group(span_of(*this, places[g]), other[g], other.precise);
      if (is_scaled() && other.is_scaled()) scalings.col(places[g]) += other.scalings.col(g);
    }
  });
}

GroupedMoments GroupedMoments::with_features(const Indices& sources) const {
  Indices from = sources;
  for (const Index source : sources) {
    if (source < -1 || source >= features) refuse("there is no feature ", source);
  }
  for (Index t = 0; t < targets; ++t) from.push_back(features + t);
  GroupedMoments result = empty(length(sources), targets, groups(), precise, diagonal);
  result.scalings = scalings;
  for_group_ranges(result, [&](Index first, Index end) {
    for (Index g = first; g < end; ++g) {
      const GroupView old = (*this)[g];
      const GroupSpan fresh = span_of(result, g);
      fresh.rows() = old.rows();
      fresh.weight() = old.weight();
      if (precise) {
        Matrix root = Matrix::Zero(length(from), length(from));
        absorb_rows(root, group(g).with_features(sources).second_moments);
        store_triangle(root, fresh);
      }
      for (Index j = 0; j < length(from); ++j) {
        if (from[j] < 0) continue;
        fresh.origin()[j] = old.origin()[from[j]];
        fresh.offset()[j] = old.offset()[from[j]];
        if (diagonal) fresh.packed()[j] = old.packed()[from[j]];
        for (Index i = 0; i <= j && !precise && !diagonal; ++i) {
          if (from[i] >= 0) fresh.second_moment(i, j) = old.second_moment(from[i], from[j]);
        }
      }
    }
  });
  return result;
}

void GroupedMoments::validate() const {
  require_intact(features >= 0 && targets > 0 && std::max(features, targets) < table.rows() &&
                     table.rows() == table_height(columns(), diagonal) && !(diagonal && precise),
                 "the shape of the moments");
  require_intact(!is_scaled() || (scalings.rows() == 2 && scalings.cols() == groups() &&
                                  scalings.allFinite() && (scalings.row(0).array() >= 0).all()),
                 "the counts of scaled rows");
  constexpr double kMostRows = 1e18;
  bool is_sound = table.allFinite();
  for (Index g = 0; g < groups() && is_sound; ++g) {
    const GroupView view = (*this)[g];
    is_sound = view.rows() >= 0 && view.rows() < kMostRows && view.weight() >= 0;
    for (Index j = 0; j < columns(); ++j)
      is_sound = is_sound && view.packed()[diagonal ? j : packed_at(j, j)] >= 0;
  }
  require_intact(is_sound, "a value in the moments");
}

GroupedMoments accumulate_groups(const Data& data, const Code* codes, Index groups, bool precise,
                                 bool diagonal) {
  const auto none = [&] {
    return GroupedMoments::empty(data.x.columns(), data.y.columns(), groups, precise, diagonal);
  };
  const auto with_scalings = [&](GroupedMoments moments) {
    if (data.scaled && !diagonal) moments.scalings = scalings_of(data, codes, groups);
    return moments;
  };
  GroupedMoments total = none();
  // Threads that share out the groups must pass rows to each other's caches. So if the groups are
  // few, each thread takes a chunk of the rows instead, into moments of its own.
  constexpr Index kRowsAGroup = 64, kFewestRows = 1 << 15, kFewestChunks = 8, kSmallTable = 1 << 17;
  const Index chunk = std::max(kRowsAGroup * groups, kFewestRows);
  if (data.rows() < kFewestChunks * chunk || total.table.size() > kSmallTable) {
    add_by_group(data, codes, total);
    return with_scalings(std::move(total));
  }
  std::vector<Code> places(groups);
  std::iota(places.begin(), places.end(), 0);
  const double flops = double(data.rows()) * square(double(total.columns() + 8));
  parallel_in_order(ceil_divide(data.rows(), chunk), flops, [&](Index i) {
    const Index first = i * chunk;
    auto part = std::make_shared<GroupedMoments>(none());
    add_by_group(data.slice(first, std::min(chunk, data.rows() - first)), codes + first, *part);
    return [&, part] { total.merge(*part, places.data()); };
  });
  return with_scalings(std::move(total));
}

}  // namespace bayeslin
