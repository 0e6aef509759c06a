// Lends tensors to other libraries through DLPack, with no copy.
//
//   at::Tensor tokens = at::fromDLPack(ToDLPack(batch["tokens"]).release());
//
// This header needs DLPack's, in version 0.6 or later. The library does not.

#ifndef PIPELINE_DLPACK_H_
#define PIPELINE_DLPACK_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/dtype.h"
#include "pipeline/error.h"
#include "pipeline/tensor.h"

namespace pipeline {

struct DLPackDeleter {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};

// Call release() to hand it to a consumer, which then calls its deleter once,
// from any thread.
using DLPackPtr = std::unique_ptr<DLManagedTensor, DLPackDeleter>;

// Throws InvalidArgument for strings, which DLPack cannot describe.
inline DLDataType ToDLDataType(DType dtype) {
  if (IsString(dtype)) {
    throw Error(Code::kInvalidArgument,
                "DLPack describes only numbers, but this tensor holds " +
                    std::string(DTypeName(dtype)) + ".");
  }
  constexpr uint8_t kBoolCode = 6;  // kDLBool, which came with DLPack 0.8.
  uint8_t code = kDLFloat;
  if (dtype == DType::kBool) {
    code = kBoolCode;
  } else if (dtype == DType::kBFloat16) {
    code = kDLBfloat;
  } else if (IsInteger(dtype)) {
    code = dtype < DType::kUInt8 ? kDLInt : kDLUInt;
  }
  return {code, static_cast<uint8_t>(8 * DTypeSize(dtype)), 1};
}

// Shares the tensor's elements, and keeps them alive until the deleter runs,
// whatever becomes of the Tensor and its Loader. On a GPU, `stream` is the
// consumer's, as in Tensor::UseOnStream(); by default it is CUDA's default
// stream. With std::nullopt, the caller sees to UseOnStream().
inline DLPackPtr ToDLPack(Tensor tensor,
                          std::optional<void*> stream = nullptr) {
  struct Export {
    Tensor tensor;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    DLManagedTensor managed{};
  };
  auto owned = std::make_unique<Export>();
  DLTensor& view = owned->managed.dl_tensor;
  view.dtype = ToDLDataType(tensor.dtype());
  view.device = {tensor.device().is_cuda() ? kDLCUDA : kDLCPU,
                 tensor.device().index()};
  if (stream) tensor.UseOnStream(*stream);
  view.data = tensor.data();
  view.ndim = tensor.rank();
  owned->shape = tensor.shape();
  owned->strides.assign(tensor.rank(), 1);
  // The sizes of an empty tensor may be too large to multiply.
  for (int axis = tensor.rank() - 1; axis > 0 && tensor.size() > 0; --axis) {
    owned->strides[axis - 1] = owned->strides[axis] * owned->shape[axis];
  }
  view.shape = owned->shape.data();
  view.strides = owned->strides.data();
  owned->tensor = std::move(tensor);
  owned->managed.manager_ctx = owned.get();
  owned->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Export*>(self->manager_ctx);
  };
  return DLPackPtr(&owned.release()->managed);
}

}  // namespace pipeline

#endif  // PIPELINE_DLPACK_H_
