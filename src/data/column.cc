#include "src/data/column.h"

#include <algorithm>
#include <span>

#include "src/data/tensors.h"

namespace pipeline::internal {

void Column::Append(const Field& field, const char* data,
                    std::span<const int64_t> shape) {
  if (IsScalarString(field)) {
    const auto* view = reinterpret_cast<const std::string_view*>(data);
    cells.push_back(Cell::OfBytes(*view));
    return;
  }
  Cell& cell = cells.emplace_back(Cell{data});
  bool first = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (field.shape[axis] >= 0) continue;
    if (first) {
      cell.extent = shape[axis];
    } else {
      more_extents.push_back(shape[axis]);
    }
    first = false;
  }
}

size_t VariableAxes(const Field& field) {
  return std::count(field.shape.begin(), field.shape.end(), -1);
}

Column Column::Of(const Field& field, const Tensor& tensor) {
  Column column;
  column.Append(field, tensor);
  column.owner = tensor.owner();
  column.bytes = IsString(field.dtype)
                     ? StringCopyBytes(tensor.flat<std::string_view>())
                     : tensor.byte_size();
  column.exclusive = true;
  return column;
}

void Column::Append(const Field& field, const Tensor& tensor) {
  Append(field, static_cast<const char*>(tensor.data()), tensor.shape());
}

void Column::AppendStacked(const Field& field, const Tensor& stack) {
  const size_t count = stack.dim(0);
  const size_t stride = count > 0 ? stack.byte_size() / count : 0;
  const auto* data = static_cast<const char*>(stack.data());
  cells.reserve(cells.size() + count);
  for (size_t row = 0; row < count; ++row) {
    Append(field, data + row * stride, std::span(stack.shape()).subspan(1));
  }
}

void Column::GetShape(const Field& field, size_t row, int64_t* shape) const {
  const size_t more = more_extents.empty() ? 0 : MorePerRow(field);
  size_t seen = 0;
  for (int64_t size : field.shape) {
    if (size < 0) {
      size =
          seen == 0 ? cells[row].extent : more_extents[row * more + seen - 1];
      ++seen;
    }
    *shape++ = size;
  }
}

Tensor Column::ToTensor(const Field& field, size_t row) const {
  if (holds == Holds::kTensors) {
    return *reinterpret_cast<const Tensor*>(cells[row].data);
  }
  if (IsScalarString(field)) {
    const std::string_view view = cells[row].bytes();
    return CopyToTensor(field.dtype, {}, &view, nullptr);
  }
  Shape shape(field.shape.size());
  GetShape(field, row, shape.data());
  if (exclusive) {
    return {field.dtype, std::move(shape), const_cast<char*>(cells[row].data),
            owner};
  }
  return CopyToTensor(field.dtype, std::move(shape), cells[row].data, nullptr);
}

}  // namespace pipeline::internal
