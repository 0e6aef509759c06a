// Eigen's views of a tensor, with no copy. The tensor must outlive them.
//
//   auto frames = AsEigenTensor<float, 3>(batch["frames"]);
//   auto tokens = AsEigenMatrix<int64_t>(batch["tokens"]);
//
// A view of a tensor on a GPU is for kernels, or for an Eigen::GpuDevice. Name
// their stream, and Tensor::UseOnStream() is called for you.
//
// This header needs Eigen 3.4 or later.

#ifndef PIPELINE_EIGEN_H_
#define PIPELINE_EIGEN_H_

#include <Eigen/Core>
#include <string>
#include <type_traits>
#include <unsupported/Eigen/CXX11/Tensor>

#include "pipeline/dtype.h"
#include "pipeline/error.h"
#include "pipeline/tensor.h"

namespace pipeline {

// `T` may be const, and may be Eigen::half or Eigen::bfloat16.
template <typename T, int kRank>
using EigenTensor = Eigen::TensorMap<std::conditional_t<
    std::is_const_v<T>,
    const Eigen::Tensor<std::remove_const_t<T>, kRank, Eigen::RowMajor>,
    Eigen::Tensor<std::remove_const_t<T>, kRank, Eigen::RowMajor>>>;

template <typename T>
using EigenMatrix = Eigen::Map<std::conditional_t<
    std::is_const_v<T>,
    const Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic,
                        Eigen::RowMajor>,
    Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic,
                  Eigen::RowMajor>>>;

namespace internal {

template <typename T>
T* EigenData(const Tensor& tensor, void* stream) {
  using Value = std::remove_const_t<T>;
  using Element = std::conditional_t<
      std::is_same_v<Value, Eigen::half>, Float16,
      std::conditional_t<std::is_same_v<Value, Eigen::bfloat16>, BFloat16,
                         Value>>;
  if (tensor.dtype() != DTypeOf<Element>()) {
    throw Error(Code::kInvalidArgument,
                "The tensor holds " + std::string(DTypeName(tensor.dtype())) +
                    ", not " + std::string(DTypeName(DTypeOf<Element>())) +
                    ".");
  }
  tensor.UseOnStream(stream);
  return static_cast<T*>(const_cast<void*>(tensor.data()));
}

}  // namespace internal

// Throws InvalidArgument unless the tensor has this type and rank.
template <typename T, int kRank>
EigenTensor<T, kRank> AsEigenTensor(
    std::conditional_t<std::is_const_v<T>, const Tensor, Tensor>& tensor,
    void* stream = nullptr) {
  if (tensor.rank() != kRank) {
    throw Error(Code::kInvalidArgument,
                "A tensor of shape " + ShapeString(tensor.shape()) +
                    " does not have " + std::to_string(kRank) + " axes.");
  }
  Eigen::DSizes<Eigen::Index, kRank> sizes;
  for (int axis = 0; axis < kRank; ++axis) sizes[axis] = tensor.dim(axis);
  return {internal::EigenData<T>(tensor, stream), sizes};
}

// A row for each index of the first axis, which holds all the other axes.
// Throws InvalidArgument unless the tensor has this type, and an axis.
template <typename T>
EigenMatrix<T> AsEigenMatrix(
    std::conditional_t<std::is_const_v<T>, const Tensor, Tensor>& tensor,
    void* stream = nullptr) {
  const Eigen::Index rows = tensor.dim(0);
  Eigen::Index columns = 1;
  for (int axis = 1; axis < tensor.rank(); ++axis) columns *= tensor.dim(axis);
  return {internal::EigenData<T>(tensor, stream), rows, columns};
}

}  // namespace pipeline

#endif  // PIPELINE_EIGEN_H_
