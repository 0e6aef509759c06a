#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "pipeline/array_view.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"
#include "src/formats/memory/indexed_source.h"

namespace pipeline {
namespace internal {
namespace {

// An array whose first axis counts records.
class RecordArray {
 public:
  explicit RecordArray(ArrayView view)
      : view_(std::move(view)),
        element_bytes_(static_cast<int64_t>(DTypeSize(view_.dtype))) {
    const Shape& shape = view_.shape;
    if (shape.empty())
      FailArgument("The array {} has no axis of records.", Quote(view_.name));
    const bool dense = view_.strides.empty();
    if (!dense && (view_.strides.size() != shape.size() || strings())) {
      FailArgument("The array {} must have no strides, or numbers and {}.",
                   Quote(view_.name), shape.size());
    }
    size_ = static_cast<int64_t>(ElementCount(shape));
    view_.strides.resize(shape.size());
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (dense) view_.strides[axis] = row_size_ * element_bytes_;
      if (axis == 0) break;
      dense_rows_ &=
          shape[axis] < 2 || view_.strides[axis] == row_size_ * element_bytes_;
      row_size_ *= shape[axis];
    }
    bytes_ = strings() ? StringCopyBytes({views(), static_cast<size_t>(size_)})
                       : size_ * element_bytes_;
  }

  int64_t records() const { return view_.shape[0]; }
  size_t bytes() const { return bytes_; }
  Field field() const {
    return {view_.name, view_.dtype,
            Shape(view_.shape.begin() + 1, view_.shape.end())};
  }

  // Hashes only a few evenly spread parts, so that it is quick at any size.
  uint64_t HashSample(uint64_t hash) const {
    constexpr int64_t kParts = 256;
    constexpr int64_t kPartBytes = 64;
    std::array<char, kPartBytes> part{};
    for (int64_t i = 0; i < size_; i += size_ / kParts + 1) {
      if (strings()) {
        hash = HashBytes(views()[i].substr(0, kPartBytes), hash);
        continue;
      }
      const int64_t count = std::min(kPartBytes / element_bytes_, size_ - i);
      CopyElements(i, count, part.data());
      hash = HashBytes(std::string_view(part.data(), count * element_bytes_),
                       hash);
    }
    return hash;
  }

  // Views of the records, or copies if their elements lie apart. `step` is the
  // difference between one record and the next, if that is always the same.
  Column Rows(const Field& field, const std::vector<int64_t>& records,
              std::optional<int64_t> step, BufferPool& pool) const {
    ColumnBuilder column(field, records.size(), &pool);
    const int64_t stride = view_.strides[0];
    if (!dense_rows_ && row_size_ > 0) {
      char* out = column.AllocateRows();
      for (const int64_t record : records) {
        CopyElements(record * row_size_, row_size_, out);
        out += row_size_ * element_bytes_;
      }
      return column.Finish();
    }
    // Scattered small values are copied here, where their cache misses overlap.
    const size_t row_bytes = row_size_ * element_bytes_;
    if (!step && !strings() && row_bytes > 0 && row_bytes <= sizeof(Cell)) {
      char* out = column.AllocateRows();
      const auto copy = [&, first = data()](auto bytes) {
        for (const int64_t record : records) {
          std::memcpy(out, first + record * stride, bytes);
          out += bytes;
        }
      };
      // A size that the compiler knows needs no call.
      if (row_bytes == 4) {
        copy(std::integral_constant<size_t, 4>());
      } else if (row_bytes == 8) {
        copy(std::integral_constant<size_t, 8>());
      } else {
        copy(row_bytes);
      }
      return column.Finish();
    }
    column.Keep(view_.owner);
    if (step) {
      column.SetStrided(data() + records[0] * stride, *step * stride,
                        field.shape);
    } else {
      for (size_t row = 0; row < records.size(); ++row)
        column.SetView(row, data() + records[row] * stride, field.shape);
    }
    return column.Finish();
  }

 private:
  bool strings() const { return IsString(view_.dtype); }
  const char* data() const { return static_cast<const char*>(view_.data); }
  const std::string_view* views() const {
    return static_cast<const std::string_view*>(view_.data);
  }

  // Elements are counted in a Tensor's order.
  void CopyElements(int64_t first, int64_t count, char* out) const {
    const int64_t line = view_.shape.back();
    const int64_t step = view_.strides.back();
    for (const int64_t end = first + count; first < end;) {
      int64_t offset = 0;
      int64_t rest = first;
      for (size_t axis = view_.shape.size(); axis-- > 0;) {
        offset += rest % view_.shape[axis] * view_.strides[axis];
        rest /= view_.shape[axis];
      }
      const int64_t run = std::min(end - first, line - first % line);
      const int64_t together = step == element_bytes_ ? run : 1;
      for (int64_t i = 0; i < run; i += together) {
        std::memcpy(out + i * element_bytes_, data() + offset + i * step,
                    together * element_bytes_);
      }
      out += run * element_bytes_;
      first += run;
    }
  }

  ArrayView view_;
  int64_t element_bytes_;
  int64_t size_ = 0;  // These two count elements.
  int64_t row_size_ = 1;
  bool dense_rows_ = true;
  size_t bytes_ = 0;
};

class ArraysOp final : public IndexedSource {
 public:
  ArraysOp(OpInfo info, std::vector<ArrayView> views)
      : IndexedSource(std::move(info)) {
    if (views.empty()) FailArgument("There are no arrays.");
    Schema schema;
    for (ArrayView& view : views) {
      const RecordArray& array = arrays_.emplace_back(std::move(view));
      schema.push_back(array.field());
      if (array.records() != records()) {
        FailArgument("The array {} has {} records, but {} has {}.",
                     Quote(schema[0].name), records(),
                     Quote(schema.back().name), array.records());
      }
      bytes_ += array.bytes();
      hash_ = array.HashSample(hash_);
    }
    SetSchema(MakeSchema(std::move(schema)));
  }
  ArraysOp(OpInfo info, const Element& arrays)
      : ArraysOp(std::move(info), ViewsOf(arrays)) {}

  std::string Arguments() const override {
    return fmt::format("records={}, sample={:016x}, {}", records(), hash_,
                       Join(*schema(), FieldString));
  }

  int64_t records() const override { return arrays_[0].records(); }

  // About as many rows as a block of a file has.
  int64_t BlockRows() const override {
    const auto bytes = static_cast<int64_t>(bytes_) + 1;
    return std::min<int64_t>(1024,
                             (int64_t{256} << 10) * records() / bytes + 1);
  }

  void Fill(const std::vector<int64_t>& records, BufferPool& pool,
            Block& block) const override {
    std::optional<int64_t> step =
        records.size() > 1 ? records[1] - records[0] : 0;
    for (size_t row = 1; row < records.size() && step; ++row) {
      if (records[row] - records[row - 1] != step) step.reset();
    }
    for (size_t i = 0; i < arrays_.size(); ++i)
      block.columns[i] = arrays_[i].Rows((*schema())[i], records, step, pool);
  }

 private:
  static std::vector<ArrayView> ViewsOf(const Element& arrays) {
    std::vector<ArrayView> views;
    for (const Tensor& array : arrays.tensors()) {
      RequireHost(array);
      views.push_back({arrays.fields()[views.size()].name, array.dtype(),
                       array.shape(), array.data(), array.owner()});
    }
    return views;
  }

  std::vector<RecordArray> arrays_;
  size_t bytes_ = 0;
  uint64_t hash_ = 0;
};

}  // namespace
}  // namespace internal

Dataset FromArrays(const Element& arrays, const Location& at) {
  return internal::MakeDataset<internal::ArraysOp>("FromArrays", at, arrays);
}

Dataset FromArrayViews(std::vector<ArrayView> arrays, const Location& at) {
  return internal::MakeDataset<internal::ArraysOp>("FromArrays", at,
                                                   std::move(arrays));
}

}  // namespace pipeline
