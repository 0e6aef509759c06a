// Collects the values of a block of text rows as columns.

#ifndef PIPELINE_TEXT_TABLE_BUILDER_H_
#define PIPELINE_TEXT_TABLE_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/dataset.h"
#include "src/data/column_builder.h"

namespace pipeline::internal {

// An error at some byte of a text. The caller, who knows the line, turns it
// into an Error.
class TextFault : public std::runtime_error {
 public:
  TextFault(size_t position, const std::string& message)
      : std::runtime_error(message), position_(position) {}
  size_t position() const { return position_; }

 private:
  size_t position_;
};

// A Feature that has been checked.
struct ColumnSpec {
  ColumnSpec(const std::string& name, const Feature& feature, bool inferred);

  // "'x' is int64", and how to change that if it was inferred.
  std::string Expectation() const;

  Field field;
  // The default; or else null for json, and no elements if a size varies.
  std::optional<Tensor> fallback;
  bool inferred;
};
using ColumnSpecs = std::vector<ColumnSpec>;

// The text that a block's columns are read from.
struct TableInput {
  ColumnView records;
  std::string_view record{};  // The one being read.
};

// A row's value is Begin(), a Push for each element, and End(). A Push returns
// false if the dtype has no place for the element.
class TableColumn {
 public:
  TableColumn(const ColumnSpec& spec, const TableInput& input,
              BufferPool& pool);

  const ColumnSpec& spec() const { return *spec_; }
  DType dtype() const { return dtype_; }
  bool scalar() const { return scalar_; }

  void Begin(size_t row) {
    row_ = row;
    next_ = scalars_ != nullptr ? scalars_ + row * size_ : scratch_.data();
  }
  bool PushInteger(int64_t number) {
    return dtype_ == DType::kInt64 ? Push(number) : PushNarrowed(number);
  }
  // Appends all of them to a list, or none if one does not fit.
  bool PushIntegers(std::span<const int64_t> numbers);
  bool PushFloat(double number);
  // As ParseNumber() or ParseBool() takes it.
  bool PushNumber(std::string_view text);
  void PushString(std::string_view text);
  // Spares a copy: write a string to this room, and then push what was written.
  char* StringRoom(size_t max_bytes) { return column_.Reserve(max_bytes); }
  void PushWritten(std::string_view text) {
    column_.Commit(text.size());
    PushKept(text);
  }
  // `shape` fits the field's.
  void End(std::span<const int64_t> shape = {}) {
    done_ = row_;
    if (!scalar_) EndArray(shape);
  }

  bool Has(size_t row) const { return done_ == row; }
  void Unset() { done_ = SIZE_MAX; }
  // Gives the row the spec's fallback. False if the spec has none.
  bool SetFallback(size_t row);

  Column Finish() { return column_.Finish(); }

 private:
  template <typename T>
  bool Push(T element) {
    if (next_ == end_) Grow();
    std::memcpy(next_, &element, sizeof(T));
    next_ += sizeof(T);
    return true;
  }
  template <typename T>
  bool PushIfHeld(int64_t number);
  template <typename T>
  bool PushParsed(std::string_view text);
  bool PushNarrowed(int64_t number);
  void PushKept(std::string_view text);
  void Grow();
  void EndArray(std::span<const int64_t> shape);

  const ColumnSpec* spec_;
  const TableInput* input_;
  DType dtype_;
  size_t size_;
  bool scalar_;
  ColumnBuilder column_;
  char* scalars_ = nullptr;  // A slot per row, if it holds single numbers.
  std::vector<char> scratch_;
  char* next_ = nullptr;
  char* end_ = nullptr;
  size_t row_ = 0;
  size_t done_ = SIZE_MAX;
};

class TableBuilder {
 public:
  // The specs outlive it.
  TableBuilder(const ColumnSpecs& specs, const ColumnView& records,
               BufferPool& pool);
  TableBuilder(const TableBuilder&) = delete;
  TableBuilder& operator=(const TableBuilder&) = delete;

  // The text of the row whose values come next.
  std::string_view Record(size_t row) {
    return input_.record = input_.records.bytes(row);
  }
  std::span<TableColumn> columns() { return columns_; }
  std::vector<Column> Finish();

 private:
  TableInput input_;
  std::vector<TableColumn> columns_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TABLE_BUILDER_H_
