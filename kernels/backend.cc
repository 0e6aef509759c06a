// The CPU's back end, and what all back ends share.

#include "kernels/backend.h"

#include "kernels/convert.h"
#include "kernels/parallel.h"
#include "kernels/stream_copy.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

class Cpu final : public Backend {
 public:
  Filled Fill(const FillJob& job, BufferPool& pool,
              Executor* executor) override {
    Tensor batch = AllocateTensor(job.dtype, job.BatchShape(), &pool);
    if (batch.size() == 0) return {std::move(batch)};
    const size_t row_bytes = batch.byte_size() / job.pad.batch_rows;
    auto* out = static_cast<char*>(batch.data());
    const bool streamed = batch.byte_size() >= kMinStreamedBytes;
    ForEachPart(executor, job.pad.batch_rows, batch.byte_size(),
                [&](size_t begin, size_t end) {
                  FillRows(job, begin, end, streamed, out + begin * row_bytes);
                });
    return {std::move(batch)};
  }

 private:
  static void FillRows(const FillJob& job, size_t begin, size_t end,
                       bool streamed, char* out) {
    PadJob part = job.pad.Part(begin, end);
    part.streamed = streamed;
    const uint64_t zero = 0;
    const void* padding = job.padding != nullptr ? job.padding : &zero;
    if (job.mask) {
      MaskRows(part, reinterpret_cast<bool*>(out));
    } else if (job.conversion != nullptr) {
      ConvertRows(part, *job.conversion, begin, job.dtype, padding, out);
    } else {
      PadRows(part, DTypeSize(job.dtype), padding, out);
    }
  }
};

}  // namespace

Shape FillJob::BatchShape() const {
  Shape shape(pad.padded_shape.size() + 1,
              static_cast<int64_t>(pad.batch_rows));
  std::copy(pad.padded_shape.begin(), pad.padded_shape.end(),
            shape.begin() + 1);
  return shape;
}

Tensor Backend::Upload(const Tensor& tensor, BufferPool& pool,
                       Executor* executor) {
  const FillJob job = {{{tensor.data(), 1}, tensor.shape(), tensor.shape(), 1},
                       tensor.dtype()};
  return Fill(job, pool, executor).Finish().Reshape(tensor.shape());
}

Backend& CpuBackend() {
  static Backend& cpu = *new Cpu();
  return cpu;
}

}  // namespace pipeline::internal
