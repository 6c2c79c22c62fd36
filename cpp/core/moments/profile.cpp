#include "core/moments/profile.hpp"

#include "core/data/pass.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Profile Profile::of(const Moments& moments) {
  const Index d = moments.features;
  const Vector norms = moments.precise
                           ? column_norms(moments.second_moments.leftCols(d))
                           : Vector(moments.second_moments.diagonal().head(d).cwiseSqrt());
  return {moments.weight, moments.mean.origin.head(d),
          norms / (moments.weight > 0 ? std::sqrt(moments.weight) : 1)};
}

Profile Profile::of(const Data& data) {
  constexpr Index kValuesAtOnce = 1 << 16;
  const Index d = data.x.columns();
  const Profile none{0, Vector::Zero(d), Vector::Zero(d)};
  return add_up(data, kValuesAtOnce / d + 1, 8.0 * double(d), none, [&](const Data& part, Index) {
    Vector weights(part.rows());
    part.weights(0, part.rows(), weights.data());
    const double weight = weights.sum();
    if (weight == 0) return none;
    weights /= weight;
    Matrix x = part.x.to_matrix();
    const Vector mean = transposed_product(x, weights);
    x = weights.cwiseSqrt().asDiagonal() * (x.rowwise() - mean.transpose());
    return Profile{weight, mean, column_norms(x)};
  });
}

Profile& Profile::operator+=(const Profile& other) {
  if (other.mean.size() != mean.size()) refuse("the profiles have different features");
  if (other.weight == 0) return *this;
  weight += other.weight;
  const double theirs = other.weight / weight, mine = 1 - theirs;
  for (Index j = 0; j < mean.size(); ++j) {
    const double apart = other.mean[j] - mean[j];
    deviation[j] =
        std::hypot(std::sqrt(mine) * deviation[j], std::sqrt(theirs) * other.deviation[j],
                   std::sqrt(mine * theirs) * apart);
    mean[j] += theirs * apart;
  }
  return *this;
}

}  // namespace bayeslin
