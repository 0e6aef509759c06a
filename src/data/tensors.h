// Making tensors inside the library.

#ifndef PIPELINE_DATA_TENSORS_H_
#define PIPELINE_DATA_TENSORS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/element.h"
#include "pipeline/tensor.h"
#include "src/data/buffer_pool.h"

namespace pipeline::internal {

// Throws if a size is negative, or if the product could not be addressed.
int64_t ElementCount(const Shape& shape);

// Whether `shape` has the rank of `pattern`, and its sizes other than -1.
bool ShapeFits(std::span<const int64_t> shape, const Shape& pattern);

// Not initialised. Without a pool, from the heap.
Tensor AllocateTensor(DType dtype, Shape shape, BufferPool* pool);

// The room that CopyStrings() needs: the views, and then their bytes.
size_t StringCopyBytes(std::span<const std::string_view> views);
void CopyStrings(std::span<const std::string_view> views, char* out);

// A copy that owns its strings' bytes too.
Tensor CopyToTensor(DType dtype, Shape shape, const void* elements,
                    BufferPool* pool);

// Throws InvalidArgument if `dtype` cannot hold the value. Floats may round.
Tensor ScalarToTensor(const Scalar& value, DType dtype);
std::string ScalarString(const Scalar& value);

// A Feature's default, in the type and shape of its field. A scalar fills a
// fixed shape. Throws InvalidArgument if it does not fit.
Tensor ConvertDefault(const Tensor& given, const Field& field);
// How a saved state describes the default: " or ", then a hash of it.
std::string DescribeDefault(const Tensor& value);

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_TENSORS_H_
