#include "src/collate/deferred_conversion.h"

#include <utility>

#include "kernels/convert.h"

namespace pipeline::internal {
namespace {

struct ConversionWork final : DeferredWork {
  explicit ConversionWork(Conversion work) : conversion(std::move(work)) {}

  Column Materialize(const Block& block, size_t index,
                     BufferPool& pool) const override {
    const ColumnView in = block.view(index);
    ColumnBuilder out(in.field(), block.rows(), &pool);
    Shape shape(in.field().shape.size());
    for (size_t row = 0; row < block.rows(); ++row) {
      if (block.FaultAt(row) != nullptr) continue;
      in.GetShape(row, shape.data());
      ConvertRow(in.data(row), shape, conversion, row, in.field().dtype,
                 out.Allocate(row, shape));
    }
    return out.Finish();
  }

  Conversion conversion;
};

}  // namespace

const Conversion* DeferredConversion(const Column& column) {
  if (!column.deferred()) return nullptr;
  return &dynamic_cast<const ConversionWork&>(*column.deferred()).conversion;
}

void Defer(Column& column, Conversion conversion) {
  column.Defer(std::make_shared<ConversionWork>(std::move(conversion)));
}

bool CanFill(const Backend& backend, const ColumnView& column) {
  const Conversion* deferred = DeferredConversion(column.column());
  return deferred == nullptr || &backend == &CpuBackend() ||
         deferred->SuitsGpu(column.field().shape.size());
}

Conversion ConversionOfPixels(Block& block, size_t index, BufferPool& pool) {
  const Conversion* deferred = DeferredConversion(block.columns[index]);
  if (deferred != nullptr && !deferred->table) return *deferred;
  block.Materialize(index, pool);
  return {};
}

}  // namespace pipeline::internal
