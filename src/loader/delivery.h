// The last step of a Loader that delivers to a GPU. Thread-safe.

#ifndef PIPELINE_LOADER_DELIVERY_H_
#define PIPELINE_LOADER_DELIVERY_H_

#include <memory>

#include "kernels/backend.h"
#include "src/engine/op.h"

namespace pipeline::internal {

class Delivery {
 public:
  // Null for the CPU. Throws FailedPrecondition if the GPU cannot be used.
  static std::shared_ptr<Delivery> To(const Device& device, const Op& last);

  Delivery(std::shared_ptr<Backend> backend, const Op& last);

  // How a batching op fills. It makes parcels if no later op reads its values.
  static FillContext FillFor(const Op& op, const Context& context);

  // The block with its numbers on their way to the device, or with tombstones
  // if that fails. It comes late, so that little device memory waits to be
  // used.
  BlockPtr Send(const Block& block, BufferPool& pool) const;

 private:
  Tuple SendRows(const ColumnView& column, size_t rows, BufferPool& pool) const;

  std::shared_ptr<Backend> backend_;
  const Op* maker_;  // Of the values that are handed out.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_DELIVERY_H_
