// A Reader's state, stored as TensorFlow's ReaderBaseState message with the
// position in the current file as further fields.

#ifndef PIPELINE_QUEUES_READER_STATE_H_
#define PIPELINE_QUEUES_READER_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "src/readers/scanner.h"

namespace pipeline::internal {

struct ReaderState {
  int64_t work_completed = 0;
  int64_t records_produced = 0;
  std::string work;  // The latest name taken from the queue.
  bool in_progress = false;
  // While `in_progress`:
  Bookmark next;
  std::optional<int64_t> file_size;

  // `reader` describes the reader. A position in a file means nothing to
  // another kind, so Parse() refuses it, like any damage, as InvalidArgument.
  std::string Serialize(const std::string& reader) const;
  static ReaderState Parse(std::string_view bytes, const std::string& reader);
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_READER_STATE_H_
