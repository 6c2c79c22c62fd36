// Many streams of one kind, numbered in the order that they came.
//
// A stream at work takes some kilobytes however few its features. So all but the first few thousand
// are kept packed, and a thread unpacks each in turn into its workspace. A run sorts its
// rows by stream, so that this happens seldom, and each stream is given to one thread.
#pragma once

#include "core/stream/bank/flat.hpp"
#include "core/stream/bank/sorted_rows.hpp"
#include "core/stream/stream.hpp"

namespace bayeslin {

class Bank {
 public:
  explicit Bank(Stream fresh);

  Index size() const { return length(slots_); }
  Index calls() const { return calls_; }  // counts those that took rows
  const Stream& fresh() const { return fresh_; }
  Stream stream(Index slot) const;
  Bank widened(const Sources& sources, const Beliefs& beliefs) const;

  // These refuse a bad row, and are interrupted, without having changed anything.
  void add(Index count);
  void add(const Stream& stream);
  Forecast update(Index slot, const LoneRow& row);
  void run(const Feed& feed, const Routes& routes, const Trace& trace);
  void run(const Feed& feed, const Routes& routes, const Trace& trace, const Growth& growth);
  bool is_quick(Index slot) const;  // whether an update of that stream takes little time

  void predict(const Feed& feed, const Routes& routes, const Trace& trace,
               bool include_noise) const;
  // Calls visit(slot, stream) for each, on several threads.
  void for_each(const std::function<void(Index, const Stream&)>& visit) const;
  // Writes each stream's forecast of the mean at the feed's one row, to be drawn from. A stream
  // whose rows have shown no noise borrows that of the others.
  void forecast_each(const Feed& feed, const Trace& trace) const;

  StreamWarning take_warning();  // each is given once

  bool holds_rows() const;  // as in Stream
  FieldColumn columns() const;
  void load(FieldColumn& columns, Index count);

 private:
  // With neither, the stream is still fresh.
  struct Slot {
    std::unique_ptr<Stream> live;
    std::unique_ptr<unsigned char[]> packed;
  };
  // A thread's room for a stream that is packed.
  struct Workspace {
    std::optional<Stream> stream;
    ByteWriter writer;
  };

  void run(const Feed& feed, const Stage& stage, const Routes& routes, const Trace& trace);
  // A bank of change(stream) for each stream.
  Bank mapped(const std::function<Stream(const Stream&)>& change) const;
  bool stays_live(Index slot) const;
  const Slot* find(Index slot) const {
    return slot >= 0 && slot < size() ? &slots_[size_t(slot)] : nullptr;
  }
  const Stream& open(const Slot* slot, Workspace& workspace) const;
  Stream& open_copy(const Slot* slot, Workspace& workspace) const;
  Slot close(Index slot, Stream& stream, Workspace& workspace) const;
  void require_room(Index count) const;

  Stream fresh_;
  std::vector<Slot> slots_;
  Workspace workspace_;
  StreamWarning warning_ = StreamWarning::none;
  Index warnings_given_ = 0, calls_ = 0;
};

}  // namespace bayeslin
