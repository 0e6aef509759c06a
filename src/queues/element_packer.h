// Copies a queue's small elements into a block as they enter. Freeing an
// element's tensors costs ten times as much as padding a short row, and this
// leaves that to the producers, which made them. Not thread-safe.

#ifndef PIPELINE_QUEUES_ELEMENT_PACKER_H_
#define PIPELINE_QUEUES_ELEMENT_PACKER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "src/collate/runs.h"

namespace pipeline::internal {

class ElementPacker {
 public:
  // Whether it takes elements of these fields: numbers with few variable axes.
  static bool Takes(const Schema& schema);

  explicit ElementPacker(SchemaPtr schema) : schema_(std::move(schema)) {}

  static bool IsSmall(const Tuple& element);
  bool empty() const { return !block_; }
  // For a small element.
  bool HasRoom() const;
  // It must be empty or have room. If it throws, nothing is added.
  void Add(const Tuple& element);
  // It must not be empty, and is so afterwards. It allocates nothing.
  Run Finish();

 private:
  void Start();

  SchemaPtr schema_;
  std::shared_ptr<Block> block_;  // Its columns are still in `columns_`.
  std::vector<ColumnBuilder> columns_;
  Buffer buffer_;  // One block after another uses it.
  size_t used_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_ELEMENT_PACKER_H_
