// A native stage of your own, for Dataset::Apply().
//
// A Transform works on each record by itself, a block of records at a time. The
// library runs it as it runs its own stages: on all cores, in one task with its
// neighbours, and with a line in the statistics. It saves and resumes the
// stage, and adds the file, the record and your line to errors. This one adds
// the length of a text:
//
//   class CountBytes : public pipeline::Transform {
//    public:
//     pipeline::TransformInfo Info() const override {
//       return {.type = "CountBytes", .writes = {"size"}};
//     }
//     void ChangeFields(std::vector<pipeline::Field>& fields) const override {
//       fields.push_back({"size", pipeline::DType::kInt64});
//     }
//     void Apply(pipeline::RowBlock& rows) const override {
//       const pipeline::ColumnReader text = rows.Read("text");
//       const pipeline::ColumnWriter size = rows.Write("size");
//       rows.ForEachRow([&](size_t row) {
//         size.Set(row, std::ssize(text.scalar<std::string_view>(row)));
//       });
//     }
//   };
//
// The contract:
//
// - Many threads call a transform at once, so it must not change. Caches and
//   scratch memory go in RowBlock::WorkerState().
// - A row's result depends only on that row, the arguments and
//   RowBlock::Random(). Which rows share a block is chance, and a resumed pass
//   may work on a row again.
// - It computes, and does not wait. Work that blocks belongs in Dataset::Map(),
//   whose calls have threads of their own.
// - A RowBlock, its readers and writers, and the memory that they give are
//   valid until Apply() returns, and only on its thread.
//
// A misuse, such as a wrong type or a value that is never written, ends the
// pass with FailedPrecondition. examples/own_stage.cc is a whole program.

#ifndef PIPELINE_TRANSFORM_H_
#define PIPELINE_TRANSFORM_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeindex>
#include <vector>

#include "pipeline/dtype.h"
#include "pipeline/element.h"

namespace pipeline {

namespace internal {
class OwnBlock;
class OwnInput;
class OwnOutput;
}  // namespace internal

// How many rows a transform makes of each.
enum class OutputRows : uint8_t {
  kOne,
  // These two make a row for each call of RowBlock::AddOutput().
  kAtMostOne,
  kAny,
};

struct TransformInfo {
  // Letters, digits and underscores. It names the stage in errors, statistics
  // and saved states.
  std::string type{};
  // All else that decides the output, such as "'text', width=3". A state that
  // was saved under another text is refused.
  std::string arguments{};
  // The fields that it adds or replaces. The others keep their values, and what
  // earlier stages know of them, such as an image's layout.
  std::vector<std::string> writes{};
  OutputRows rows = OutputRows::kOne;
  // Needed for RowBlock::Random(). A saved state holds it too.
  std::optional<uint64_t> seed{};
  // Set it if one row can take milliseconds, or become megabytes. Blocks are
  // then small, and the stage does not run in the task that fills a batch.
  bool costly = false;
};

// Reads one field of a block, as a Tensor is read. The element type of all
// string dtypes is std::string_view.
class ColumnReader {
 public:
  const Field& field() const;
  // The row's size on one axis.
  int64_t dim(size_t row, size_t axis) const;
  // The row's elements, in row-major order.
  template <typename T>
  std::span<const T> flat(size_t row) const {
    size_t size = 0;
    const void* data = Elements(row, DTypeOf<T>(), size);
    return {static_cast<const T*>(data), size};
  }
  // The row's only element.
  template <typename T>
  T scalar(size_t row) const {
    return *static_cast<const T*>(OnlyElement(row, DTypeOf<T>()));
  }

 private:
  friend class RowBlock;

  explicit ColumnReader(const internal::OwnInput& input) : input_(&input) {}
  const void* Elements(size_t row, DType dtype, size_t& size) const;
  const void* OnlyElement(size_t row, DType dtype) const;

  const internal::OwnInput* input_;
};

// A row's size on each axis, as `{height, width}` or as a Shape. It owns
// nothing, so use it only as an argument.
class ShapeView : public std::span<const int64_t> {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  ShapeView(std::initializer_list<int64_t> sizes)
      : span(sizes.begin(), sizes.size()) {}
  ShapeView(const Shape& sizes) : span(sizes) {}
  // NOLINTEND(google-explicit-constructor)
};

// Makes one field of the output. Rows share large buffers from the Loader's
// pool, so writing one seldom allocates.
class ColumnWriter {
 public:
  const Field& field() const;
  // Returns room for a row of numbers, all of which the caller must write.
  template <typename T>
  std::span<T> Allocate(size_t row, ShapeView shape) const {
    static_assert(!IsString(DTypeOf<T>()), "Strings are written with Set()");
    size_t size = 0;
    void* data = Room(row, DTypeOf<T>(), shape, size);
    return {static_cast<T*>(data), size};
  }
  // These copy a scalar, or a row's elements, and the bytes of strings. Those
  // of DType::kText must be UTF-8.
  template <typename T>
  void Set(size_t row, const T& value) const {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::string_view bytes = value;
      Copy(row, DType::kString, &bytes, 1, {});
    } else {
      Copy(row, DTypeOf<T>(), &value, 1, {});
    }
  }
  template <typename T>
  void Set(size_t row, std::span<const T> values, ShapeView shape) const {
    Copy(row, DTypeOf<T>(), values.data(), values.size(), shape);
  }

 private:
  friend class RowBlock;

  explicit ColumnWriter(internal::OwnOutput& output) : output_(&output) {}
  void* Room(size_t row, DType dtype, ShapeView shape, size_t& size) const;
  void Copy(size_t row, DType dtype, const void* values, size_t size,
            ShapeView shape) const;

  internal::OwnOutput* output_;
};

// A row's random numbers, which are the same on every machine. The standard
// library's distributions are not.
class RowRandom {
 public:
  // From 0 up to but excluding `bound`, which is at least 1.
  uint64_t Below(uint64_t bound);
  // From 0 up to but excluding 1.
  double Uniform();
  // To seed a generator of your own.
  uint64_t key() const { return key_; }

 private:
  friend class RowBlock;

  explicit RowRandom(uint64_t key) : key_(key) {}

  uint64_t key_;
  uint64_t drawn_ = 0;
};

// The records of one call of Transform::Apply(), numbered from 0.
class RowBlock {
 public:
  // Calls `visit(row)` in order, for each row that has not failed. If it
  // throws, that row fails and the others go on. Dataset::SkipErrors() drops a
  // row whose Error is kInvalidArgument or kDataLoss. Any other ends the pass
  // when the row is reached.
  void ForEachRow(const std::function<void(size_t row)>& visit);

  // A field of the input, which writing does not change.
  ColumnReader Read(std::string_view name);
  // A field of TransformInfo::writes. Each output row needs a value.
  ColumnWriter Write(std::string_view name);

  // Unless the transform is OutputRows::kOne: adds an output row, and returns
  // its number for the writers. Its other fields are those of the input `row`.
  // Call it in the order of the input. A row with no output is dropped.
  size_t AddOutput(size_t row);

  // Fixed by the seed, the epoch, the record, and the stage's place among the
  // pipeline's random stages. Each call starts the row's numbers again.
  RowRandom Random(size_t row) const;

  // A State, made from `arguments` if need be, that no other thread uses during
  // this call and that later calls of the pass get again. Which call gets which
  // is chance, so the output must not depend on it.
  template <typename State, typename... Arguments>
  State& WorkerState(const Arguments&... arguments) {
    std::shared_ptr<void>& state = StateOf(typeid(State));
    if (!state) state = std::make_shared<State>(arguments...);
    return *static_cast<State*>(state.get());
  }

  // Stops when the pass is abandoned. For a costly transform, ForEachRow()
  // looks at it between rows, so only rows that take long need it.
  std::stop_token stop_token() const;

 private:
  friend class internal::OwnBlock;

  explicit RowBlock(internal::OwnBlock& block) : block_(&block) {}
  std::shared_ptr<void>& StateOf(std::type_index type);

  internal::OwnBlock* block_;
};

class Transform {
 public:
  virtual ~Transform() = default;

  // Called once, by Dataset::Apply().
  virtual TransformInfo Info() const = 0;
  // Checks the input's fields, and changes them into the output's: it may add,
  // change, remove and reorder them. It throws an Error if they do not fit. It
  // is called as soon as they are known, which after a callback that declares
  // none is only when rows arrive.
  virtual void ChangeFields(std::vector<Field>& /*fields*/) const {}
  // An exception outside ForEachRow() ends the pass.
  virtual void Apply(RowBlock& rows) const = 0;
};

// For ChangeFields(). Throws InvalidArgument, listing the fields, if there is
// no such field.
Field& FindField(std::vector<Field>& fields, std::string_view name);

}  // namespace pipeline

#endif  // PIPELINE_TRANSFORM_H_
