// Arrays for the model of a queue, and the slow, plain way to pad them.

#ifndef PIPELINE_TESTS_QUEUES_MODEL_ARRAYS_H_
#define PIPELINE_TESTS_QUEUES_MODEL_ARRAYS_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "pipeline/tensor.h"

namespace pipeline::model {

// A tensor as the bytes of each element, so that one model serves every dtype.
struct Array {
  Shape shape;
  std::vector<std::string> items;

  bool operator==(const Array&) const = default;
};
using Item = std::vector<Array>;  // An element, or a batch.

inline void PrintTo(const Array& array, std::ostream* out) {
  *out << ShapeString(array.shape) << ::testing::PrintToString(array.items);
}

inline int64_t Count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline int64_t ToInt64(const std::string& bytes) {
  int64_t value = 0;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

inline Tensor ToTensor(DType dtype, const Array& array) {
  if (IsString(dtype)) {
    const std::vector<std::string_view> views(array.items.begin(),
                                              array.items.end());
    return Tensor::OfStrings(views, array.shape, dtype);
  }
  Tensor tensor(dtype, array.shape);
  auto* next = static_cast<char*>(tensor.data());
  for (const std::string& item : array.items) {
    next = std::copy(item.begin(), item.end(), next);
  }
  return tensor;
}

inline Array ToArray(const Tensor& tensor) {
  Array array = {tensor.shape(), {}};
  const size_t width = DTypeSize(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    array.items.emplace_back(
        IsString(tensor.dtype())
            ? tensor.flat<std::string_view>()[i]
            : std::string_view(
                  static_cast<const char*>(tensor.data()) + i * width, width));
  }
  return array;
}

struct Component {
  DType dtype = DType::kInt64;
  Shape shape{};
  Scalar padding{};
  std::string padding_bytes{};
};

inline void SetPadding(Component& component, int value) {
  const auto real = static_cast<float>(value) / 4;
  const auto set = [&](Scalar scalar, std::string bytes) {
    component.padding = std::move(scalar);
    component.padding_bytes = std::move(bytes);
  };
  switch (component.dtype) {
    case DType::kBool:
      return set(value != 0, BytesOf(value != 0));
    case DType::kFloat16:
      return set(double{real}, BytesOf(Float16::From(real)));
    case DType::kBFloat16:
      return set(double{real}, BytesOf(BFloat16::From(real)));
    case DType::kFloat32:
      return set(double{real}, BytesOf(real));
    case DType::kFloat64:
      return set(double{real}, BytesOf(double{real}));
    case DType::kString:
    case DType::kText:
      return set(std::string(std::abs(value), 'p'),
                 std::string(std::abs(value), 'p'));
    default:
      const int64_t whole =
          component.dtype <= DType::kInt64 ? value : std::abs(value);
      return set(whole, BytesOf(whole).substr(0, DTypeSize(component.dtype)));
  }
}

// Pads one index at a time.
inline Array Stack(const std::vector<Item>& rows, size_t index, Shape shape,
                   const std::string& padding) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = std::max<int64_t>(shape[axis], 0);
    for (const Item& row : rows) {
      shape[axis] = std::max(shape[axis], row[index].shape[axis]);
    }
  }
  Array stack = {shape, {}};
  stack.shape.insert(stack.shape.begin(), std::ssize(rows));
  for (const Item& row : rows) {
    const Array& array = row[index];
    auto next = array.items.begin();
    for (int64_t at = 0; at < Count(shape); ++at) {
      bool inside = true;
      int64_t rest = at;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        inside = inside && rest % shape[axis] < array.shape[axis];
      }
      stack.items.push_back(inside ? *next++ : padding);
    }
  }
  return stack;
}

inline Array Lengths(const std::vector<Item>& rows, size_t index,
                     const Shape& shape) {
  const int64_t axes = std::count(shape.begin(), shape.end(), -1);
  Array lengths = {{std::ssize(rows)}, {}};
  if (axes > 1) lengths.shape.push_back(axes);
  for (const Item& row : rows) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0)
        lengths.items.push_back(BytesOf(row[index].shape[axis]));
    }
  }
  return lengths;
}

}  // namespace pipeline::model

#endif  // PIPELINE_TESTS_QUEUES_MODEL_ARRAYS_H_
