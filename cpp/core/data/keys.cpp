#include "core/data/keys.hpp"

#include <algorithm>
#include <atomic>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"

namespace bayeslin {
namespace {

using Key = std::int64_t;
using KeyBits = std::uint64_t;

constexpr Index kKeysAtOnce = 1 << 16;  // between two looks for an interrupt
// A lookup takes as long as this many flops.
constexpr double kFlopsPerKey = 16;
constexpr Index kTableEntriesPerRow = 2;  // so that the table is no larger than the keys

template <class Visit>
void for_runs_of_keys(Index count, Visit visit) {
  parallel_for(ceil_divide(count, kKeysAtOnce), kFlopsPerKey * double(count), [&](Index run) {
    visit(run * kKeysAtOnce, std::min(count, (run + 1) * kKeysAtOnce));
  });
}

std::vector<Key> number_by_table(const Key* values, Index count, Key least, Index span,
                                 Code* codes) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  std::vector<std::atomic<Code>> table(span);
  for_runs_of_keys(count, [&table, values, least](Index first, Index end) {
    std::atomic<Code>* entries = table.data();
    for (Index i = first; i < end; ++i) {
      // Writing each entry only once keeps the threads from contending for its cache line.
      if (auto& entry = entries[values[i] - least]; !entry.load(kRelaxed)) entry.store(1, kRelaxed);
    }
  });
  std::vector<Key> distinct;
  for (Index j = 0; j < span; ++j) {
    if (!table[j].load(kRelaxed)) continue;
    table[j].store(Code(distinct.size()), kRelaxed);
    distinct.push_back(least + j);
  }
  for_runs_of_keys(count, [&table, values, least, codes](Index first, Index end) {
    const std::atomic<Code>* entries = table.data();
    for (Index i = first; i < end; ++i) codes[i] = entries[values[i] - least].load(kRelaxed);
  });
  return distinct;
}

// Numbers keys in the order of their arrival, by open addressing, at most half full.
class Arrivals {
 public:
  Code number(Key key) {
    Slot& slot = find(key);
    if (slot.code >= 0) return slot.code;
    slot = {key, size_};
    if (2 * Index(++size_) > length(slots_)) grow();
    return size_ - 1;
  }

  std::vector<std::pair<Key, Code>> sorted() const {
    std::vector<std::pair<Key, Code>> pairs;
    pairs.reserve(size_);
    for (const Slot& slot : slots_)
      if (slot.code >= 0) pairs.emplace_back(slot.key, slot.code);
    std::sort(pairs.begin(), pairs.end());
    return pairs;
  }

 private:
  struct Slot {
    Key key = 0;
    Code code = -1;
  };

  Slot& find(Key key) {
    constexpr KeyBits kGolden = 0x9E3779B97F4A7C15;  // 2⁶⁴/φ: Fibonacci hashing
    const KeyBits mixed = KeyBits(key) * kGolden, mask = slots_.size() - 1;
    KeyBits at = ((mixed ^ (mixed >> 32)) * kGolden) >> (64 - bits_);
    while (slots_[at].code >= 0 && slots_[at].key != key) at = (at + 1) & mask;
    return slots_[at];
  }

  void grow() {
    std::vector<Slot> old(size_t(1) << ++bits_);
    old.swap(slots_);
    for (const Slot& slot : old)
      if (slot.code >= 0) find(slot.key) = slot;
  }

  int bits_ = 12;
  Code size_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t(1) << bits_);
};

// Each thread numbers a share of the rows. The keys are then sorted, so the result does not depend
// on the shares.
std::vector<Key> number_by_hashing(const Key* values, Index count, Code* codes) {
  // The shares are few, because each may come to hold every key.
  constexpr Index kMostShares = 8;
  const Index shares = std::min({Index(thread_count()), kMostShares, 1 + count / kKeysAtOnce});
  const auto start = [&](Index share) { return count * share / shares; };
  std::vector<std::vector<std::pair<Key, Code>>> found(shares);
  parallel_for(shares, kFlopsPerKey * double(count), [&](Index share) {
    Arrivals arrivals;
    for (Index i = start(share), end = start(share + 1); i < end; ++i) {
      if (i % kKeysAtOnce == 0) poll_interrupt();
      codes[i] = arrivals.number(values[i]);
    }
    found[share] = arrivals.sorted();
  });
  std::vector<Key> distinct;
  for (const auto& pairs : found) {
    const Index before = length(distinct);
    for (const auto& pair : pairs) distinct.push_back(pair.first);
    std::inplace_merge(distinct.begin(), distinct.begin() + before, distinct.end());
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  }
  parallel_for(shares, kFlopsPerKey * double(count), [&](Index share) {
    std::vector<Code> places(found[share].size());
    Code place = 0;
    for (const auto& [key, arrival] : found[share]) {
      while (distinct[place] != key) ++place;
      places[arrival] = place;
    }
    for (Index i = start(share), end = start(share + 1); i < end; ++i) codes[i] = places[codes[i]];
  });
  return distinct;
}

}  // namespace

std::vector<Key> number_keys(const Key* values, Index count, Code* codes) {
  if (count == 0) return {};
  if (count > std::numeric_limits<Code>::max())
    refuse("there are ", count,
           " rows of keys, which is too many for one call. Pass them in parts");
  std::vector<Key> lows(ceil_divide(count, kKeysAtOnce)), highs(lows);
  for_runs_of_keys(count, [&](Index first, Index end) {
    Key low = values[first], high = low;
    for (Index i = first; i < end; ++i) {
      low = std::min(low, values[i]);
      high = std::max(high, values[i]);
    }
    lows[first / kKeysAtOnce] = low;
    highs[first / kKeysAtOnce] = high;
  });
  const Key least = *std::min_element(lows.begin(), lows.end());
  const KeyBits range = KeyBits(*std::max_element(highs.begin(), highs.end())) - KeyBits(least);
  if (range >= KeyBits(kTableEntriesPerRow * count)) return number_by_hashing(values, count, codes);
  return number_by_table(values, count, least, Index(range) + 1, codes);
}

}  // namespace bayeslin
