// The object behind a Reader handle: a Scanner fed by a filename queue.

#ifndef PIPELINE_QUEUES_READER_RESOURCE_H_
#define PIPELINE_QUEUES_READER_RESOURCE_H_

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/reader.h"
#include "src/data/op_info.h"
#include "src/queues/queue_resource.h"
#include "src/queues/reader_state.h"
#include "src/queues/resource_manager.h"
#include "src/readers/scanner.h"

namespace pipeline::internal {

// Thread-safe, and never waits for the queue.
class ReaderResource : public Resource {
 public:
  // A new reader, or the shared one of that name. Without a format, the names
  // themselves are the records.
  static std::shared_ptr<ReaderResource> Get(
      std::shared_ptr<const Format> format, Compression compression,
      const ReaderAttrs& attrs, const Location& at);

  ReaderResource(std::shared_ptr<const Format> format, Compression compression,
                 OpInfo info);

  // Returns one record as scalars, or up to `n` as vectors. Returns nothing if
  // the queue has no name ready, or after many empty files in a row.
  std::optional<KeyValue> TryRead(QueueResource& filenames,
                                  std::optional<int64_t> n);

  // What to wait for after TryRead() gave nothing. It also ends if another
  // thread has had this reader take a name since.
  Request Watch(QueueResource& filenames) const;

  int64_t records_produced() const;
  int64_t work_completed() const;
  void Reset();
  std::string SerializeState() const;
  void RestoreState(std::string_view bytes);

  const OpInfo& info() const { return info_; }
  void OnReset() override { Reset(); }

 private:
  struct Records;

  std::string Describe() const;
  bool TakeWork(QueueResource& filenames);
  void ReadRecord(QueueResource& filenames, Records& records);
  void Scan(Records& records);
  Tensor Values(Records& records, const Shape& shape) const;
  void ResetLocked();

  const std::shared_ptr<const Format> format_;
  const Compression compression_;
  const OpInfo info_;
  const std::shared_ptr<BufferPool> pool_;

  mutable std::mutex mutex_;
  std::optional<Scanner> scanner_;
  ReaderState state_;
  std::string shown_name_;  // Of the open file.
  // If a ReadUpTo fails after some records, the next call throws the error.
  std::exception_ptr held_error_;
  std::optional<ReaderState> state_before_error_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_READER_RESOURCE_H_
