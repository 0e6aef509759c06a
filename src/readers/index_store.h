// Finds a source's index, or builds and keeps it.

#ifndef PIPELINE_READERS_INDEX_STORE_H_
#define PIPELINE_READERS_INDEX_STORE_H_

#include <cstdint>
#include <mutex>
#include <string>

#include "pipeline/index.h"
#include "src/readers/record_index.h"

namespace pipeline::internal {

class SourceOp;

// Thread-safe.
class IndexStore {
 public:
  struct Result {
    RecordIndex::Ptr index;
    bool built = false;
    std::string not_kept{};  // Why it could not be written, if so.
  };

  explicit IndexStore(const SourceOp& source) : source_(&source) {}

  // A new index is stored beside the data if `beside_data` and that is
  // possible, and otherwise in the user's cache folder.
  Result Get(const IndexOptions& options, bool beside_data);

 private:
  const SourceOp* source_;
  std::mutex mutex_;
  RecordIndex::Ptr latest_;
};

// Reads all of the source's files, and returns the bytes of their index.
std::string EncodeIndex(const SourceOp& source, const IndexOptions& options,
                        uint64_t stamp);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_INDEX_STORE_H_
