// A dense, row-major array.
//
// A Tensor is a handle: copies share the elements, which live as long as any
// handle does. So do the bytes behind a string tensor's std::string_views.
// Const methods are safe to call from any thread.

#ifndef PIPELINE_TENSOR_H_
#define PIPELINE_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "pipeline/device.h"
#include "pipeline/dtype.h"

namespace pipeline {

namespace internal {
class DeviceMemory;
}  // namespace internal

// Sizes, outermost first. In a description of many tensors, -1 may vary.
using Shape = std::vector<int64_t>;

// "[2, 3]".
std::string ShapeString(const Shape& shape);

class Tensor {
 public:
  // An empty float32 vector.
  Tensor() : shape_{0} {}
  // Zeros, or empty strings.
  Tensor(DType dtype, Shape shape);
  // Wraps `data` without a copy; `owner` keeps it alive.
  Tensor(DType dtype, Shape shape, void* data,
         std::shared_ptr<const void> owner);

  // A tensor of rank 0.
  template <typename T>
  static Tensor Of(const T& value) {
    return Of(std::vector<T>{value}, Shape{});
  }
  static Tensor Of(const char* value) { return Of(std::string_view(value)); }
  // A copy of `values`, as a vector or in the given shape.
  template <typename T>
  static Tensor Of(const std::vector<T>& values) {
    return Of(values, Shape{static_cast<int64_t>(values.size())});
  }
  template <typename T>
  static Tensor Of(const std::vector<T>& values, Shape shape) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::vector<std::string_view> views(values.begin(), values.end());
      return OfStrings(views, std::move(shape));
    } else {
      Tensor tensor(DTypeOf<T>(), std::move(shape));
      tensor.CheckSize(values.size());
      std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
      return tensor;
    }
  }
  static Tensor OfStrings(std::span<const std::string_view> values, Shape shape,
                          DType dtype = DType::kString);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  // Throws InvalidArgument if there is no such axis.
  int64_t dim(int axis) const;
  // The number of elements.
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ * DTypeSize(dtype_); }

  void* data() { return data_; }
  const void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  Device device() const;
  // Has the work that is later put on `stream`, a cudaStream_t, wait until the
  // elements have arrived. Once the last handle is gone, their memory is reused
  // only after the work on `stream` by then has finished, so the stream must
  // outlive the handles. Does not block, and does nothing on the CPU.
  void UseOnStream(void* stream) const;
  // Itself, if it is on the CPU. Otherwise waits for the elements and copies
  // them as they arrived: it does not wait for work that writes to them.
  Tensor ToHost() const;

  // The elements. Throws InvalidArgument unless they are `T`s, on the CPU.
  template <typename T>
  std::span<T> flat() {
    CheckType(DTypeOf<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<const T> flat() const {
    CheckType(DTypeOf<T>());
    return {static_cast<const T*>(data_), static_cast<size_t>(size_)};
  }
  // The only element.
  template <typename T>
  T scalar() const {
    CheckSize(1);
    return flat<T>()[0];
  }

  // The same elements in another shape.
  Tensor Reshape(Shape shape) const;
  // Likewise for some of them, from the one at flat index `first`.
  Tensor View(int64_t first, Shape shape) const;

  // Same type, shape and bits, on whichever devices.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  friend class internal::DeviceMemory;

  void CheckType(DType wanted) const;
  void CheckSize(size_t wanted) const;

  DType dtype_ = DType::kFloat32;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  internal::DeviceMemory* device_memory_ = nullptr;  // `owner_`, on a GPU.
};

// An element of a queue, or a batch of them: one tensor per component.
using Tuple = std::vector<Tensor>;

}  // namespace pipeline

#endif  // PIPELINE_TENSOR_H_
