// Builds a block out of copies of the user's elements.

#ifndef PIPELINE_COLLATE_BLOCK_WRITER_H_
#define PIPELINE_COLLATE_BLOCK_WRITER_H_

#include <cstddef>
#include <vector>

#include "pipeline/element.h"
#include "src/data/block.h"

namespace pipeline::internal {

// The same names, dtypes and ranks, with every axis variable.
Schema Loosened(Schema schema);
// The user's own description of fields, or null if there is none.
SchemaPtr DeclaredSchema(const std::vector<Field>& fields);

class BlockWriter {
 public:
  // Without a schema, the first element decides the fields. If the user
  // `declared` the schema, numbers are converted to its dtypes.
  BlockWriter(SchemaPtr schema, bool declared, BufferPool& pool);

  // Throws InvalidArgument, and adds nothing, if the element does not fit.
  void Append(const Element& element, const Address& address);
  void AppendTombstone(const Address& address, Fault fault);

  size_t rows() const { return block_.rows(); }
  size_t bytes() const;
  Block Finish();

 private:
  void SetSchema(SchemaPtr schema);
  const Tensor& Match(const Element& element, size_t field) const;

  bool declared_;
  BufferPool* pool_;
  Block block_;  // Its columns are still in `columns_`.
  std::vector<ColumnBuilder> columns_;
  std::vector<const Tensor*> row_;  // Scratch.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_COLLATE_BLOCK_WRITER_H_
