#include "pipeline/tensor.h"

#include <cstring>

#include "src/base/fail.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"

namespace pipeline {
namespace internal {

int64_t ElementCount(const Shape& shape) {
  constexpr int64_t kMax = int64_t{1} << 56;
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) {
      FailArgument("The shape {} has a negative size.", ShapeString(shape));
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(nonzero, size, &nonzero) ||
               nonzero > kMax) {
      Fail(Code::kResourceExhausted, "The shape {} is too large for a tensor.",
           ShapeString(shape));
    }
  }
  return empty ? 0 : nonzero;
}

bool ShapeFits(std::span<const int64_t> shape, const Shape& pattern) {
  return std::equal(shape.begin(), shape.end(), pattern.begin(), pattern.end(),
                    [](int64_t size, int64_t wanted) {
                      return wanted < 0 || size == wanted;
                    });
}

Tensor AllocateTensor(DType dtype, Shape shape, BufferPool* pool) {
  Buffer buffer = AllocateBuffer(ElementCount(shape) * DTypeSize(dtype), pool);
  return {dtype, std::move(shape), buffer.data, std::move(buffer.owner)};
}

size_t StringCopyBytes(std::span<const std::string_view> views) {
  size_t bytes = views.size_bytes();
  for (const std::string_view view : views) bytes += view.size();
  return bytes;
}

void CopyStrings(std::span<const std::string_view> views, char* out) {
  auto* slot = reinterpret_cast<std::string_view*>(out);
  char* text = out + views.size_bytes();
  for (const std::string_view view : views) {
    std::construct_at(slot++, text, view.size());
    text = std::copy(view.begin(), view.end(), text);
  }
}

Tensor CopyToTensor(DType dtype, Shape shape, const void* elements,
                    BufferPool* pool) {
  if (!IsString(dtype)) {
    Tensor copy = AllocateTensor(dtype, std::move(shape), pool);
    if (copy.size() > 0) std::memcpy(copy.data(), elements, copy.byte_size());
    return copy;
  }
  const std::span views(static_cast<const std::string_view*>(elements),
                        ElementCount(shape));
  Buffer buffer = AllocateBuffer(StringCopyBytes(views), pool);
  CopyStrings(views, buffer.data);
  return {dtype, std::move(shape), buffer.data, std::move(buffer.owner)};
}

}  // namespace internal

using internal::FailArgument;

std::string ShapeString(const Shape& shape) {
  return fmt::format("[{}]", internal::Join(shape, [](int64_t n) {
                       return std::to_string(n);
                     }));
}

Tensor::Tensor(DType dtype, Shape shape)
    : Tensor(internal::AllocateTensor(dtype, std::move(shape), nullptr)) {
  if (IsString(dtype)) {
    std::uninitialized_value_construct_n(static_cast<std::string_view*>(data_),
                                         size_);
  } else {
    std::memset(data_, 0, byte_size());
  }
}

Tensor::Tensor(DType dtype, Shape shape, void* data,
               std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(internal::ElementCount(shape_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor Tensor::OfStrings(std::span<const std::string_view> values, Shape shape,
                         DType dtype) {
  if (!IsString(dtype)) {
    FailArgument("A {} tensor cannot hold strings.", DTypeName(dtype));
  }
  Tensor(dtype, shape, nullptr, nullptr).CheckSize(values.size());
  return internal::CopyToTensor(dtype, std::move(shape), values.data(),
                                nullptr);
}

int64_t Tensor::dim(int axis) const {
  if (axis < 0 || axis >= rank()) {
    FailArgument("A tensor of shape {} has no axis {}.", ShapeString(shape_),
                 axis);
  }
  return shape_[axis];
}

Tensor Tensor::Reshape(Shape shape) const {
  Tensor(dtype_, shape, nullptr, nullptr).CheckSize(size_);
  return View(0, std::move(shape));
}

Tensor Tensor::View(int64_t first, Shape shape) const {
  Tensor view(dtype_, std::move(shape), data_, owner_);
  if (first < 0 || view.size_ > size_ - first) {
    FailArgument(
        "A tensor of shape {} does not have {} elements from index {}.",
        ShapeString(shape_), view.size_, first);
  }
  view.data_ = static_cast<char*>(data_) + first * DTypeSize(dtype_);
  view.device_memory_ = device_memory_;
  return view;
}

Device Tensor::device() const {
  return device_memory_ != nullptr ? device_memory_->device() : Device();
}

void Tensor::UseOnStream(void* stream) const {
  if (device_memory_ != nullptr) device_memory_->UseOnStream(stream);
}

Tensor Tensor::ToHost() const {
  if (device_memory_ == nullptr) return *this;
  Tensor copy = internal::AllocateTensor(dtype_, shape_, nullptr);
  if (size_ > 0) device_memory_->Read(data_, byte_size(), copy.data_);
  return copy;
}

void Tensor::CheckType(DType wanted) const {
  internal::RequireHost(*this);
  if (dtype_ != wanted && !(IsString(dtype_) && IsString(wanted))) {
    FailArgument("The tensor holds {}, not {}.", DTypeName(dtype_),
                 DTypeName(wanted));
  }
}

void Tensor::CheckSize(size_t wanted) const {
  if (static_cast<size_t>(size_) != wanted) {
    FailArgument("A tensor of shape {} has {} elements, not {}.",
                 ShapeString(shape_), size_, wanted);
  }
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  if (a.device_memory_ != nullptr || b.device_memory_ != nullptr) {
    return a.ToHost() == b.ToHost();
  }
  if (IsString(a.dtype_)) {
    const auto views = a.flat<std::string_view>();
    return std::equal(views.begin(), views.end(),
                      b.flat<std::string_view>().begin());
  }
  return a.size_ == 0 || std::memcmp(a.data_, b.data_, a.byte_size()) == 0;
}

}  // namespace pipeline
