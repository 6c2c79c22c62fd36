// A stream's fields as plain numbers, in two layouts: one stream's as a run of bytes, to hold it in
// little memory; and many streams' as a named column for each field, to save them.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "core/base/errors.hpp"
#include "core/kernels/triangle.hpp"

namespace bayeslin {

// An archive for `fields`. Its Channel has enter(name), which says whether there is such a field,
// leave(), whole(number&), numbers(data, count), and expect(count) for before memory is set aside.
template <class Channel>
struct Flat {
  static constexpr bool kLoads = Channel::kLoads;
  Channel& channel;

  template <class T>
  void operator()(const char* name, T& value) {
    require_intact(channel.enter(name), name);
    move(value);
    channel.leave();
  }
  template <class T>
  void operator()(const char* name, T& value, const T& if_missing) {
    if (!channel.enter(name)) return void(value = if_missing);
    move(value);
    channel.leave();
  }

 private:
  Index size(Index value) {
    channel.whole(value);
    return value;
  }
  void move(double& value) { channel.numbers(&value, 1); }
  void move(Index& value) { channel.whole(value); }
  void move(bool& value) { value = size(value) != 0; }
  void move(Vector& value) {
    const Index count = size(value.size());
    channel.expect(double(count));
    value.resize(count);
    channel.numbers(value.data(), count);
  }
  void move(Matrix& value) {
    const Index rows = size(value.rows()), columns = size(value.cols());
    channel.expect(double(rows) * double(columns));
    value.resize(rows, columns);
    channel.numbers(value.data(), value.size());
  }
  void move(Buffer& value) {
    const Index count = size(value.size());
    channel.expect(double(count));
    if (count != value.size()) value = Buffer(count);
    channel.numbers(value.data(), count);
  }
  // Row by row, whatever the instruction set.
  void move(Triangle& value) {
    const Index count = size(value.size());
    channel.expect(double(count) * double(count - 1) / 2);
    if (count != value.size()) value = Triangle(count);
    const Index width = value.width();
    for (Index b = 0; b < count; b += width) {
      for (Index i = b; i < std::min(b + width, count); ++i) {
        double* row = value.panel(b / width) + (i - b) * width;
        for (Index c = b; c < count; c += width, row += width * width) {
          const Index first = std::max(c, i + 1), end = std::min(c + width, count);
          if (end > first) channel.numbers(row + first - c, end - first);
        }
      }
    }
  }
  template <class T>
  void move(T& value) {
    value.fields(*this);
  }
};

// Whole numbers take seven bits to a byte. Doubles come in fours, after a byte with two bits for
// each that say whether it is a 0 or a 1, which takes no more room.
struct Unnamed {
  bool enter(const char*) { return true; }
  void leave() {}
  void expect(double) {}
};

class ByteWriter : public Unnamed {
 public:
  static constexpr bool kLoads = false;

  void whole(Index value) {
    unsigned char* to = room(10);
    for (; value >= 128; value >>= 7) *to++ = static_cast<unsigned char>(value | 128);
    *to++ = static_cast<unsigned char>(value);
    used_ = size_t(to - bytes_.data());
  }
  void numbers(const double* values, Index count) {
    unsigned char *to = room(size_t(9 * count)), *kinds = to;
    for (Index i = 0; i < count; ++i) {
      if (i % 4 == 0) *(kinds = to++) = 0;
      const int kind = values[i] == 1 ? 1 : values[i] == 0 && !std::signbit(values[i]) ? 0 : 2;
      *kinds = static_cast<unsigned char>(*kinds | kind << 2 * (i % 4));
      if (kind == 2) std::memcpy(std::exchange(to, to + 8), values + i, 8);
    }
    used_ = size_t(to - bytes_.data());
  }
  // What has been written since the last call.
  std::unique_ptr<unsigned char[]> take() {
    std::unique_ptr<unsigned char[]> result(new unsigned char[used_]);
    std::memcpy(result.get(), bytes_.data(), std::exchange(used_, 0));
    return result;
  }

 private:
  unsigned char* room(size_t more) {
    if (used_ + more > bytes_.size()) bytes_.resize(2 * (used_ + more));
    return bytes_.data() + used_;
  }

  std::vector<unsigned char> bytes_;
  size_t used_ = 0;
};

struct ByteReader : Unnamed {
  static constexpr bool kLoads = true;
  const unsigned char* next;

  void whole(Index& value) {
    value = 0;
    for (int shift = 0;; shift += 7) {
      value |= Index{*next & 127} << shift;
      if (*next++ < 128) return;
    }
  }
  void numbers(double* values, Index count) {
    for (Index i = 0, kinds = 0; i < count; ++i, kinds >>= 2) {
      if (i % 4 == 0) kinds = *next++;
      values[i] = double(kinds & 1);
      if (kinds & 2) std::memcpy(values + i, std::exchange(next, next + 8), 8);
    }
  }
};

// A field of many streams: for each in turn, any sizes and then its numbers. A field that is a
// struct has `fields` in place of `values`.
struct FieldColumn {
  std::string name;
  std::vector<double> values = {};
  std::vector<FieldColumn> fields = {};
  size_t read = 0, likely = 0;  // the values read so far, and the field expected next
};

template <bool Loads>
class ColumnChannel {
 public:
  static constexpr bool kLoads = Loads;

  explicit ColumnChannel(FieldColumn& all) : path_{&all} {}

  bool enter(const char* name) {
    FieldColumn& here = *path_.back();
    const size_t count = here.fields.size();
    size_t tried = 0;
    while (tried < count && here.fields[(here.likely + tried) % count].name != name) ++tried;
    if (tried == count && kLoads) return false;
    if (tried == count) here.fields.push_back({name});
    const size_t place = tried == count ? count : (here.likely + tried) % count;
    here.likely = place + 1;
    path_.push_back(&here.fields[place]);
    return true;
  }
  void leave() { path_.pop_back(); }

  void expect(double count) {
    const FieldColumn& here = *path_.back();
    require_intact(!kLoads || count <= double(here.values.size() - here.read), here.name.c_str());
  }
  void whole(Index& value) {
    double number = double(value);
    numbers(&number, 1);
    require_intact(number >= 0 && number < 0x1p53, path_.back()->name.c_str());
    value = static_cast<Index>(number);
  }
  void numbers(double* values, Index count) {
    FieldColumn& here = *path_.back();
    if (!kLoads) return void(here.values.insert(here.values.end(), values, values + count));
    expect(double(count));
    std::copy_n(here.values.data() + here.read, count, values);
    here.read += size_t(count);
  }

 private:
  std::vector<FieldColumn*> path_;
};

}  // namespace bayeslin
