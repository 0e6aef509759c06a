// The unit that moves between stages: some hundred kilobytes of rows, stored as
// one Column for each field. A block is not changed once another thread can see
// it. Reordering rows copies no value that is larger than a pointer and a size.

#ifndef PIPELINE_DATA_BLOCK_H_
#define PIPELINE_DATA_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/element.h"
#include "pipeline/error.h"
#include "src/data/column_builder.h"
#include "src/data/position.h"

namespace pipeline::internal {

// Whether the driver verifies each block that a stage gives it.
#ifdef __OPTIMIZE__
inline constexpr bool kVerifiesBlocks = kAddressSanitizer;
#else
inline constexpr bool kVerifiesBlocks = true;
#endif

struct Address;

// The source of some rows, which can say where a row is for an error. It
// outlives its rows.
class Origin {
 public:
  virtual ~Origin() = default;
  // It is called only for an error's message, so it may be slow.
  virtual RecordPlace PlaceOf(const Address& address) const = 0;
};

// Where a row came from. `file`, `copy` and `offset` identify it, however the
// file is cut into pieces. A source with no bytes counts `offset` in records.
struct Address {
  const Origin* origin = nullptr;
  int32_t file = 0;
  // Tells apart the rows that come from one record, by repeat or flat_map.
  uint32_t copy = 0;
  int64_t record : 47 = 0;  // Negative if its piece began in mid-file.
  // A bit for each split by content downstream: set if it leaves the row out.
  uint64_t left_out : 16 = 0;
  // If set, an error gives the record's number only if that needs no reading.
  uint64_t avoids_rereading : 1 = 0;
  int64_t offset = 0;
};

// Marks a row as a tombstone: it has no values, and whoever reaches it
// gets the error. That keeps errors in order with the rows around them.
struct Fault {
  size_t row = 0;
  std::exception_ptr error{};
  // The data is at fault, rather than the storage or the program.
  bool damage = false;
  std::optional<int64_t> end_offset{};  // As in Skipped.
  // If not 0, there is no error. The row marks the end of a batch of up to so
  // many rows. See stages/batch/collate_groups.h.
  size_t batch_size = 0;

  bool is_end_marker() const { return batch_size > 0; }
  // Whether it ends the pass, given whether a stage downstream skips errors.
  bool IsFatal(bool skips_errors) const { return !(skips_errors && damage); }
};

struct Block {
  SchemaPtr schema;
  std::vector<Column> columns;  // One per field.
  std::vector<Address> addresses;
  std::vector<Fault> faults;  // Sorted by row.
  std::shared_ptr<const Cursor> cursor;

  explicit Block(SchemaPtr fields)
      : schema(std::move(fields)), columns(schema->size()) {}

  size_t rows() const { return addresses.size(); }
  ColumnView view(size_t field) const {
    return {(*schema)[field], columns[field]};
  }
  // The number of rows before the first fault.
  size_t good_rows() const { return faults.empty() ? rows() : faults[0].row; }
  // Roughly, the memory of its values, cells and addresses.
  size_t bytes() const;
  // The first fault at or after `row`, or null.
  const Fault* NextFault(size_t row) const;
  // The row's own fault, or null.
  const Fault* FaultAt(size_t row) const {
    const Fault* fault = faults.empty() ? nullptr : NextFault(row);
    return fault != nullptr && fault->row == row ? fault : nullptr;
  }
  Position After(size_t row) const { return {cursor, row}; }

  // Any copies are made in the pool's memory, if there is one.
  Element ToElement(size_t row, BufferPool* pool = nullptr) const;

  // Adds a failed row, and sets the fault's `row` to it.
  void AppendTombstone(const Address& address, Fault fault);
  // Drops the fields. Rows that had not failed yet fail with `error`.
  void FailEveryRow(const std::exception_ptr& error);
  // Does the deferred work of one column, if it has any.
  void Materialize(size_t field, BufferPool& pool);

  // Throws Internal if the parts of the block do not agree.
  void Verify() const;
};
using BlockPtr = std::shared_ptr<const Block>;

// A block of one failed row, which has no fields and no address.
Block Tombstone(std::exception_ptr error);

// Some of a block's rows, with their positions. It copies no values.
Block Slice(const Block& block, size_t begin, size_t end);

// Copies each column's values into a buffer of just their size, so that a few
// rows do not keep alive the large buffers that they were views of.
void Compact(Block& block, BufferPool& pool);

// Builds a block out of other blocks' rows. Those blocks have its fields, or no
// fields and only tombstones, and must live until Finish().
class BlockBuilder {
 public:
  BlockBuilder(SchemaPtr schema, size_t expected_rows);

  // Call it once for each block, with the number of rows that it gives.
  void Keep(const Block& from, size_t rows) {
    if (!from.columns.empty() && rows > 0)
      sources_.push_back({&from, 0, static_cast<uint32_t>(rows)});
  }
  void Append(const Block& from, size_t begin, size_t end);
  void Append(const Block& from, size_t row) {
    if (!from.faults.empty()) return Append(from, row, row + 1);
    block_.addresses.push_back(from.addresses[row]);
    ranges_.push_back({&from, static_cast<uint32_t>(row), 1});
  }

  size_t rows() const { return block_.rows(); }
  Block Finish();

 private:
  Block block_;
  std::vector<RowRange> ranges_;
  std::vector<RowRange> sources_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_BLOCK_H_
