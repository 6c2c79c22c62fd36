#include "core/questions/nearest.hpp"

#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Nearest::Nearest(const Matrix& normals)
    : lengths_(column_norms(Matrix(normals.transpose()))),
      cosines_(row_gram(lengths_.cwiseInverse().asDiagonal() * normals)) {
  constexpr double kRidge = 1e-11;  // since the bounds of a straight curve are all but parallel
  cosines_.diagonal().array() += kRidge;
}

Vector Nearest::forces(const Vector& slack) const {
  const Index size = slack.size();
  const Vector distances = slack.cwiseQuotient(lengths_);
  const double rounding = 1e-9 * (1 + distances.cwiseAbs().maxCoeff());
  Vector found = Vector::Zero(size), left = distances;
  Matrix root(size, size);  // upper triangular, of the active bounds' cosines
  Indices active;
  const auto factor_from = [&](Index first) {
    for (Index k = first; k < length(active); ++k) {
      for (Index i = 0; i <= k; ++i) {
        const double rest =
            cosines_(active[i], active[k]) - root.col(i).head(i).dot(root.col(k).head(i));
        root(i, k) = i < k ? rest / root(i, i) : std::sqrt(std::max(rest, kEpsilon));
      }
    }
  };
  Index place = 0;
  for (Index round = 0; round < 10 * size && left.minCoeff(&place) < -rounding; ++round) {
    poll_interrupt();
    active.push_back(place);
    factor_from(length(active) - 1);
    while (!active.empty()) {
      const Index count = length(active);
      Vector next = -distances(active);
      for (Index i = 0; i < count; ++i)
        next[i] = (next[i] - root.col(i).head(i).dot(next.head(i))) / root(i, i);
      for (Index i = count - 1; i >= 0; --i)
        next.head(i) -= (next[i] /= root(i, i)) * root.col(i).head(i);
      const Vector now = found(active);
      const Vector shares = (next.array() < 0).select(now.cwiseQuotient(now - next), 1);
      const double share = shares.minCoeff(&place);
      found(active) = (now + share * (next - now)).cwiseMax(0.0);
      if (!(share < 1)) break;
      found[active[place]] = 0;  // this bound would pull, so it is let go
      active.erase(active.begin() + place);
      factor_from(place);
    }
    left = distances;
    for (const Index j : active) left += found[j] * cosines_.col(j);
    left(active).setZero();
  }
  return found.cwiseQuotient(lengths_);
}

}  // namespace bayeslin
