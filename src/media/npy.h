// NumPy's .npy format, versions 1 to 3.

#ifndef PIPELINE_MEDIA_NPY_H_
#define PIPELINE_MEDIA_NPY_H_

#include <string_view>

#include "pipeline/dtype.h"
#include "pipeline/tensor.h"

namespace pipeline::internal {

struct NpyArray {
  // Throws DataLoss if it is damaged, and InvalidArgument if it is no tensor.
  static NpyArray Parse(std::string_view bytes);
  // Parse() in two steps, for a file whose data is not in memory.
  static NpyArray ParseHeader(std::string_view bytes);
  void CheckSize(size_t data_bytes) const;

  // Whether `data` is laid out as a tensor's elements are.
  bool IsNative() const { return !big_endian && !fortran_order; }
  // Writes the data.size() bytes in that layout.
  void ToNative(char* out) const;

  DType dtype = DType::kUInt8;
  Shape shape;
  std::string_view data;
  bool big_endian = false;
  bool fortran_order = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_NPY_H_
