#include "core/data/histogram.hpp"

#include <algorithm>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"

namespace bayeslin {
namespace {

// A hash table of bins, which is never more than a quarter full.
class BinTable {
 public:
  static constexpr int kSlotBits = 13;
  static constexpr Index kMostBins = Index(1) << (kSlotBits - 2);
  struct Bin {
    std::uint64_t key;
    double least, weight;  // an empty slot has no weight
  };

  explicit BinTable(int first_shift) : shift(first_shift), slots_(size_t(1) << kSlotBits) {}

  void add(double value, double weight) {
    constexpr std::uint64_t kGoldenOdd = 0x9E3779B97F4A7C15;
    // Adding zero turns -0 into +0, so that both fall in one bin.
    value += 0.0;
    std::uint64_t key;
    std::memcpy(&key, &value, sizeof key);
    key >>= shift;
    size_t slot = key * kGoldenOdd >> (64 - kSlotBits);
    while (slots_[slot].weight > 0 && slots_[slot].key != key) slot = (slot + 1) % slots_.size();
    Bin& bin = slots_[slot];
    if (bin.weight > 0) {
      bin.least = std::min(bin.least, value);
      bin.weight += weight;
      return;
    }
    bin = {key, value, weight};
    if (++used_ > kMostBins) coarsen();
  }

  std::vector<Bin> bins() const {
    std::vector<Bin> found;
    std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(found),
                 [](const Bin& bin) { return bin.weight > 0; });
    return found;
  }

  int shift;

 private:
  void coarsen() {
    // Two neighbouring keys share a bin once the shift passes the highest bit in which they differ,
    // so the shift that is needed can be read from the sorted keys.
    std::vector<Bin> before = bins();
    std::sort(before.begin(), before.end(),
              [](const Bin& a, const Bin& b) { return a.key < b.key; });
    std::uint64_t nearest = UINT64_MAX;
    for (size_t i = 1; i < before.size(); ++i)
      nearest = std::min(nearest, before[i].key ^ before[i - 1].key);
    for (; nearest > 0; nearest >>= 1) ++shift;
    std::fill(slots_.begin(), slots_.end(), Bin{});
    used_ = 0;
    for (const Bin& bin : before) add(bin.least, bin.weight);
  }

  std::vector<Bin> slots_;
  Index used_ = 0;
};

}  // namespace

Histogram Histogram::of(const VectorView& values, const VectorView& weights, int least_shift) {
  constexpr Index kPollEvery = 1 << 16;
  constexpr int kBitsButSign = 63;
  if ((weights.size() > 0 && weights.size() != values.size()) || least_shift < 0 ||
      least_shift > kBitsButSign) {
    refuse("a histogram needs a weight for each value");
  }
  BinTable table(least_shift);
  for (Index i = 0; i < values.size(); ++i) {
    if (i % kPollEvery == 0) poll_interrupt();
    const double weight = weights.size() > 0 ? weights[i] : 1;
    if (weight > 0 && std::isfinite(values[i])) table.add(values[i], weight);
  }
  std::vector<BinTable::Bin> bins = table.bins();
  std::sort(bins.begin(), bins.end(), [](auto& a, auto& b) { return a.least < b.least; });
  Histogram histogram{table.shift, Vector(length(bins)), Vector(length(bins))};
  for (Index i = 0; i < length(bins); ++i) {
    histogram.least[i] = bins[i].least;
    histogram.weights[i] = bins[i].weight;
  }
  return histogram;
}

Vector Histogram::knots(Index count, double largest) const {
  constexpr int kCappingRounds = 60;  // each at least halves the excess
  // Knots that are nearer than this share of the range would cost the basis its digits.
  constexpr double kApart = 1e-9;
  const Index bins = least.size();
  if (bins == 0 || weights.size() != bins || count < 2)
    refuse("there are no values to put knots at");
  count = std::min(count, bins);
  Vector places = least, steps = Vector::Ones(bins - 1);
  if (shift > 0) {
    places.conservativeResize(bins + 1);
    places[bins] = largest;
    steps = weights;
    for (int round = 0; round < kCappingRounds; ++round)
      steps = steps.cwiseMin(steps.sum() / double(2 * count));
  }
  Vector found = Vector::Constant(count, least[0]);
  const double total = steps.sum(), gap = kApart * (largest - least[0]);
  double below = 0;
  Index kept = 1;
  for (Index j = 1, i = 0; j < count; ++j) {
    const double wanted = total * double(j) / double(count - 1);
    while (i + 1 < steps.size() && below + steps[i] <= wanted) below += steps[i++];
    const double knot = places[i] + (wanted - below) / steps[i] * (places[i + 1] - places[i]);
    if (j == count - 1) {
      found[kept++] = largest;
    } else if (knot - found[kept - 1] > gap && largest - knot > gap) {
      found[kept++] = knot;
    }
  }
  return found.head(kept);
}

}  // namespace bayeslin
