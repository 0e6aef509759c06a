// A source in memory that can give any record by its index, and so shuffles,
// shards and resumes without reading.

#ifndef PIPELINE_FORMATS_MEMORY_INDEXED_SOURCE_H_
#define PIPELINE_FORMATS_MEMORY_INDEXED_SOURCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/readers/memory_source.h"

namespace pipeline::internal {

class IndexedSource : public MemorySource {
 public:
  std::unique_ptr<Stage> Open(const OpenArgs& args) const final;
  std::optional<int64_t> LengthFor(ShardSpec rank) const final;
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const final;

  virtual int64_t records() const = 0;
  virtual int64_t BlockRows() const = 0;
  // Sets the block's columns to these records.
  virtual void Fill(const std::vector<int64_t>& records, BufferPool& pool,
                    Block& block) const = 0;

 protected:
  explicit IndexedSource(OpInfo info);
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_MEMORY_INDEXED_SOURCE_H_
