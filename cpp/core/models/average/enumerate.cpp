// Visits every subset, depth first, at a constant cost each on average.
//
// A node decides the last term that is left. It holds a lower-triangular factor of [y, X] for the
// columns that are left, less their fit by those that are in. To take a column in is to drop the
// last row, which is that column's equation for back-substitution. To leave it out is to rotate
// that row into the others. A subset is so reached by a few orthogonal steps, and no rounding
// builds up.
//
// The way back does the back-substitution once for a whole subtree, on its mean and covariance.
#include <queue>

#include "core/base/parallel.hpp"
#include "core/models/average/subsets.hpp"

namespace bayeslin {
namespace {

// Rotates `row` into a packed triangle of `size` rows, and overwrites `row`.
void rotate_into_packed(double* triangle, Index size, double* row) {
  for (Index i = size - 1; i >= 0; --i) {
    double* const pivot_row = triangle + packed(i);
    const double norm = std::sqrt(square(pivot_row[i]) + square(row[i]));
    if (norm == 0) continue;
    const double cosine = pivot_row[i] / norm, sine = row[i] / norm;
    pivot_row[i] = norm;
    for (Index j = 0; j < i; ++j) {
      const double a = pivot_row[j], b = row[j];
      pivot_row[j] = cosine * a + sine * b;
      row[j] = cosine * b - sine * a;
    }
  }
}

class BestSubsets {
 public:
  using Entry = std::pair<double, std::uint64_t>;  // a log weight, and a bit for each term

  void offer(const Entry& entry) {
    if (length(kept) == SubsetAverage::kMostListed) {
      if (!(entry > kept.top())) return;
      kept.pop();
    }
    kept.push(entry);
  }

  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> kept;
};

// The subsets in which the terms from `first_fixed` on are as the bits of `fixed` say.
class Subtree {
 public:
  Subtree(const SubsetSpace& space, double tolerance, Index first_fixed, std::uint64_t fixed)
      : mixture(space.terms(), space.starts.back()),
        space_(space),
        tolerance_(tolerance),
        first_fixed_(first_fixed),
        fixed_(fixed << first_fixed) {
    for (Index term = 0; term < space.terms(); ++term) {
      triangles_.emplace_back(packed(space.starts[term + 1] + 1));
      spare_.emplace_back(term + 1, term < first_fixed ? space.starts[term + 1] : 0);
    }
  }

  struct Path {
    std::uint64_t bits = 0;
    Index terms_in = 0, rank = 0;
  };

  // Sets `out` to the mixture over the first `terms` terms.
  void visit(Index terms, const double* triangle, Path path, SubsetMixture& out) {
    if (terms == 0) {
      const double rss = square(triangle[0]);
      out.log_weight =
          space_.log_weight(path.terms_in, path.rank, rss) +
          space_.log_heredity([&](Index term) { return (path.bits >> term & 1) != 0; });
      out.noise = space_.spread(rss) / space_.free;
      if (out.log_weight > -kInfinity) best.offer({out.log_weight, path.bits});
      return;
    }
    const Index term = terms - 1;
    if (constexpr Index kManyColumns = 8; space_.starts[terms] > kManyColumns) poll_interrupt();
    if (term >= first_fixed_) {
      return fixed_ >> term & 1 ? take(term, triangle, path, out)
                                : leave(term, triangle, path, out);
    }
    leave(term, triangle, path, out);
    take(term, triangle, path, spare_[term]);
    out.absorb(spare_[term], space_.to_scale());
  }

  SubsetMixture mixture;
  BestSubsets best;

 private:
  double* copy_of(const double* triangle, Index term) {
    std::copy_n(triangle, triangles_[term].size(), triangles_[term].data());
    return triangles_[term].data();
  }

  static void zero_column(Index j, SubsetMixture& out) {
    out.mean[j] = 0;
    std::fill_n(&out.covariance[packed(j)], j + 1, 0.0);
  }

  void leave(Index term, const double* triangle, Path path, SubsetMixture& out) {
    const Index first = space_.starts[term], end = space_.starts[term + 1];
    double* const rotated = copy_of(triangle, term);
    for (Index j = first; j < end; ++j)
      rotate_into_packed(rotated, first + 1, rotated + packed(j + 1));
    visit(term, rotated, path, out);
    out.inclusion[term] = 0;
    for (Index j = first; j < end; ++j) zero_column(j, out);
  }

  void take(Index term, const double* triangle, Path path, SubsetMixture& out) {
    const Index first = space_.starts[term], end = space_.starts[term + 1];
    double* rotated = nullptr;
    for (Index j = end - 1; j >= first; --j) {
      if (std::abs(triangle[packed(j + 1) + j + 1]) > tolerance_) {
        ++path.rank;
        continue;
      }
      if (!rotated) triangle = rotated = copy_of(triangle, term);
      rotate_into_packed(rotated, j + 1, rotated + packed(j + 1));
    }
    visit(term, triangle, {path.bits | std::uint64_t{1} << term, path.terms_in + 1, path.rank},
          out);
    out.inclusion[term] = 1;
    for (Index j = first; j < end; ++j) substitute(j, triangle + packed(j + 1), out);
  }

  // Within any subset, pivot wⱼ = c row[0] - Σ row[i + 1] wᵢ + an independent error of variance
  // cσ².
  void substitute(Index j, const double* row, SubsetMixture& out) const {
    zero_column(j, out);
    if (!(std::abs(row[j + 1]) > tolerance_)) return;
    const double* const shares = row + 1;
    const double inverse = 1 / row[j + 1];
    double* const with_others = &out.covariance[packed(j)];
    double mean = space_.shrinkage() * row[0], variance = 0;
    for (Index i = 0; i < j; ++i) {
      const double* const known = &out.covariance[packed(i)];
      double sum = known[i] * shares[i];
      for (Index k = 0; k < i; ++k) {
        sum += known[k] * shares[k];
        with_others[k] += known[k] * shares[i];
      }
      with_others[i] = sum;
      mean -= shares[i] * out.mean[i];
    }
    for (Index i = 0; i < j; ++i) {
      variance += shares[i] * with_others[i];
      with_others[i] *= -inverse;
    }
    out.mean[j] = mean * inverse;
    with_others[j] = (std::max(variance, 0.0) + space_.shrinkage() * out.noise) * square(inverse);
  }

  const SubsetSpace& space_;
  double tolerance_;
  Index first_fixed_;
  std::uint64_t fixed_;
  std::vector<Vector> triangles_;  // scratch for each term
  std::vector<SubsetMixture> spare_;
};

double flops_of_node(const SubsetSpace& space, Index term) {
  constexpr double kOfAnyNode = 200;
  const Index end = space.starts[term + 1];
  return kOfAnyNode + 5 * double(end - space.starts[term] + 1) * square(double(end));
}

}  // namespace

// The two mixtures are weighed as in a merge of moments, so that no squares of means are ever
// subtracted.
void SubsetMixture::absorb(SubsetMixture& other, double to_scale) {
  if (other.log_weight == -kInfinity) return;
  const bool is_lighter = log_weight < other.log_weight;
  const double ratio = std::exp(-std::abs(log_weight - other.log_weight));
  const double major = 1 / (1 + ratio), minor = ratio * major;
  const double mine = is_lighter ? minor : major, theirs = is_lighter ? major : minor;
  log_weight = std::max(log_weight, other.log_weight) + std::log1p(ratio);
  noise = mine * noise + theirs * other.noise;
  for (Index term = 0; term < other.inclusion.size(); ++term)
    inclusion[term] = mine * inclusion[term] + theirs * other.inclusion[term];
  Vector& apart = other.mean;
  for (Index j = 0; j < apart.size(); ++j) {
    const double blend = mine * mean[j] + theirs * other.mean[j];
    apart[j] -= mean[j];
    mean[j] = blend;
    const double between = to_scale * mine * theirs * apart[j];
    for (Index i = 0, at = packed(j); i <= j; ++i, ++at)
      covariance[at] = mine * covariance[at] + theirs * other.covariance[at] + between * apart[i];
  }
}

double enumeration_flops(const SubsetSpace& space) {
  double flops = 0;
  for (Index term = 0; term < space.terms(); ++term)
    flops += std::exp2(double(space.terms() - 1 - term)) * flops_of_node(space, term);
  return flops;
}

SubsetAverage enumerate_subsets(const SubsetSpace& space, const Vector& triangle,
                                double tolerance) {
  // Each task repeats the way down to its subtree, which must stay a small part of the work.
  constexpr Index kMostFixed = 5;
  constexpr double kLeastTask = 1e6;
  const double flops = enumeration_flops(space);
  Index fixed = 0;
  for (double way_down = kLeastTask; fixed < std::min(kMostFixed, space.terms()); ++fixed) {
    way_down += flops_of_node(space, space.terms() - 1 - fixed);
    if (way_down * double(8 << fixed) > flops) break;
  }
  SubsetAverage result{SubsetMixture(space.terms(), space.starts.back()), {}};
  BestSubsets best;
  parallel_in_order(Index{1} << fixed, flops, [&](Index task) {
    auto tree = std::make_shared<Subtree>(space, tolerance, space.terms() - fixed, task);
    tree->visit(space.terms(), triangle.data(), {}, tree->mixture);
    return [&, tree] {
      result.mixture.absorb(tree->mixture, space.to_scale());
      for (auto& subtree_best = tree->best.kept; !subtree_best.empty(); subtree_best.pop())
        best.offer(subtree_best.top());
    };
  });
  for (; !best.kept.empty(); best.kept.pop()) {
    Subset subset(size_t(space.terms()), 0);
    for (Index term = 0; term < space.terms(); ++term)
      subset[term] = char(best.kept.top().second >> term & 1);
    result.best.emplace_back(best.kept.top().first - result.mixture.log_weight, subset);
  }
  std::reverse(result.best.begin(), result.best.end());
  return result;
}

}  // namespace bayeslin
