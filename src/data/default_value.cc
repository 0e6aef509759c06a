#include "src/data/default_value.h"

#include <cstring>
#include <vector>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/column.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

Scalar ElementOf(const Tensor& tensor, size_t i) {
  if (IsString(tensor.dtype())) {
    return std::string(tensor.flat<std::string_view>()[i]);
  }
  switch (tensor.dtype()) {
    case DType::kInt32:
      return int64_t{tensor.flat<int32_t>()[i]};
    case DType::kInt64:
      return tensor.flat<int64_t>()[i];
    case DType::kFloat32:
      return double{tensor.flat<float>()[i]};
    case DType::kFloat64:
      return tensor.flat<double>()[i];
    default:
      FailArgument("A default cannot be given as {}.",
                   DTypeName(tensor.dtype()));
  }
}

}  // namespace

Tensor ConvertDefault(const Tensor& given, const Field& field) {
  const bool fill = given.rank() == 0 && VariableAxes(field) == 0;
  if (!fill && !ShapeFits(given.shape(), field.shape)) {
    FailArgument(
        "The default of {}: {}{} has the shape {}.{}", Quote(field.name),
        DTypeName(field.dtype), ShapeString(field.shape),
        ShapeString(given.shape()),
        given.rank() == 0 ? " A padding value is an option of batch." : "");
  }
  Tensor converted(field.dtype, fill ? field.shape : given.shape());
  const size_t size = DTypeSize(field.dtype);
  const bool as_is =
      field.dtype == DType::kJson
          ? IsString(given.dtype())
          : given.dtype() == field.dtype && field.dtype != DType::kText;
  std::vector<Tensor> elements;
  for (int64_t i = 0; i < converted.size(); ++i) {
    const size_t from = fill ? 0 : i;
    if (!as_is && elements.size() == from) {
      elements.push_back(ScalarToTensor(ElementOf(given, from), field.dtype));
    }
    std::memcpy(static_cast<char*>(converted.data()) + i * size,
                as_is ? static_cast<const char*>(given.data()) + from * size
                      : elements.back().data(),
                size);
  }
  return CopyToTensor(field.dtype, converted.shape(), converted.data(),
                      nullptr);
}

std::string DescribeDefault(const Tensor& value) {
  uint64_t hash = 0;
  if (IsString(value.dtype())) {
    for (const auto view : value.flat<std::string_view>()) {
      hash = HashBytes(view, hash);
    }
  } else {
    hash =
        HashBytes({static_cast<const char*>(value.data()), value.byte_size()});
  }
  return fmt::format(" or {:08x}", hash >> 32);
}

}  // namespace pipeline::internal
