// A matrix whose copies share their columns until one of them writes. So a copy of a stream costs
// little, however many rows it stores.
#pragma once

#include <atomic>
#include <memory>

#include "core/base/types.hpp"

namespace bayeslin {

class SharedColumns {
 public:
  SharedColumns() = default;
  SharedColumns(Index rows, Index columns)
      : first_(Matrix::Zero(rows, std::min(columns, kPage))), columns_(columns) {
    for (Index at = kPage; at < columns; at += kPage)
      pages_.push_back(std::make_shared<Matrix>(Matrix::Zero(rows, std::min(kPage, columns - at))));
  }

  Index rows() const { return first_.rows(); }
  Index cols() const { return columns_; }

  BAYESLIN_INLINE const double* column(Index j) const {
    return (j < kPage ? first_ : *pages_[size_t(j / kPage - 1)]).data() + j % kPage * rows();
  }
  BAYESLIN_INLINE double* column_to_write(Index j) {
    if (j < kPage) return first_.data() + j * rows();
    std::shared_ptr<Matrix>& page = pages_[size_t(j / kPage - 1)];
    if (page.use_count() > 1) page = std::make_shared<Matrix>(*page);
    std::atomic_thread_fence(std::memory_order_acquire);  // another owner may just have let go
    return page->data() + j % kPage * rows();
  }

  // Saves or loads the columns as one matrix. `if_missing` is as in `fields`.
  template <class Archive, class... Default>
  void as_field(Archive& field, const char* name, const Default&... if_missing) {
    if constexpr (Archive::kLoads) {
      field(name, first_, if_missing...);
      columns_ = first_.cols();
      pages_.clear();
      for (Index at = kPage; at < columns_; at += kPage)
        pages_.push_back(
            std::make_shared<Matrix>(first_.middleCols(at, std::min(kPage, columns_ - at))));
      if (columns_ > kPage) first_ = first_.leftCols(kPage).eval();
    } else if (pages_.empty()) {
      field(name, first_, if_missing...);
    } else {
      Matrix whole(rows(), columns_);
      for (Index j = 0; j < columns_; ++j) whole.col(j) = Numbers(column(j), rows());
      field(name, whole, if_missing...);
    }
  }

  bool is_finite() const {
    return first_.allFinite() && std::all_of(pages_.begin(), pages_.end(),
                                             [](const auto& page) { return page->allFinite(); });
  }

 private:
  static constexpr Index kPage = 1024;  // columns

  Matrix first_;  // a short matrix is only this
  std::vector<std::shared_ptr<Matrix>> pages_;
  Index columns_ = 0;
};

}  // namespace bayeslin
