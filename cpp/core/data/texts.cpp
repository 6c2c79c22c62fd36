#include "core/data/texts.hpp"

#include <algorithm>

#include "core/base/parallel.hpp"

namespace bayeslin {
namespace {

// Most comparisons are settled by the first 16 bytes after those that all the texts share. These
// are kept beside each other, because the texts themselves lie all over the memory.
struct SortedText {
  std::uint64_t high, low;
  Index place;
};

std::uint64_t bytes_from(std::string_view text, size_t first) {
  std::uint64_t bits = 0;
  for (size_t k = first; k < first + 8; ++k)
    bits = bits << 8 | (k < text.size() ? static_cast<unsigned char>(text[k]) : 0);
  return bits;
}

}  // namespace

Indices number_texts(const std::vector<std::string_view>& texts, Code* codes) {
  if (texts.empty()) return {};
  size_t shared = texts[0].size();
  for (const std::string_view text : texts) {
    const auto end = texts[0].begin() + shared;
    shared =
        std::mismatch(texts[0].begin(), end, text.begin(), text.end()).first - texts[0].begin();
  }
  std::vector<SortedText> sorted;
  for (const std::string_view text : texts)
    sorted.push_back({bytes_from(text, shared), bytes_from(text, shared + 8), length(sorted)});
  const auto is_before = [&](const SortedText& a, const SortedText& b) {
    if (a.high != b.high) return a.high < b.high;
    return a.low != b.low ? a.low < b.low : texts[a.place] < texts[b.place];
  };
  // Known keys come sorted, and so do those of a union's other side.
  const auto rest = std::is_sorted_until(sorted.begin(), sorted.end(), is_before);
  poll_interrupt();
  if (!std::is_sorted(rest, sorted.end(), is_before)) std::sort(rest, sorted.end(), is_before);
  std::inplace_merge(sorted.begin(), rest, sorted.end(), is_before);
  Indices firsts;
  for (size_t k = 0; k < sorted.size(); ++k) {
    if (k == 0 || is_before(sorted[k - 1], sorted[k])) firsts.push_back(sorted[k].place);
    codes[sorted[k].place] = Code(length(firsts) - 1);
  }
  return firsts;
}

}  // namespace bayeslin
