#include "src/collate/deferred_conversion.h"

#include <utility>

#include "kernels/convert.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

struct ConversionWork final : DeferredWork {
  explicit ConversionWork(Conversion work) : conversion(std::move(work)) {}

  void Materialize(Block& block, size_t index,
                   BufferPool& pool) const override {
    const Field& field = (*block.schema)[index];
    Column& column = block.columns[index];
    Shape shape(field.shape.size());
    const auto for_each_row = [&](const auto& visit) {
      for (size_t row = 0; row < block.rows(); ++row) {
        const Fault* fault = block.NextFault(row);
        if (fault != nullptr && fault->row == row) continue;
        column.GetShape(field, row, shape.data());
        visit(row, ElementCount(shape) * DTypeSize(field.dtype));
      }
    };
    size_t total = 0;
    for_each_row([&](size_t /*row*/, size_t bytes) { total += bytes; });
    Buffer buffer = pool.Allocate(total);
    char* out = buffer.data;
    for_each_row([&](size_t row, size_t bytes) {
      const char* in = std::exchange(column.cells[row].data, out);
      ConvertRow(in, shape, conversion, row, field.dtype, out);
      out += bytes;
    });
    column.bytes = total;
    column.owner = std::move(buffer.owner);
    column.exclusive = block.rows() == 1;
  }

  Conversion conversion;
};

}  // namespace

const Conversion* DeferredConversion(const Column& column) {
  if (!column.pending) return nullptr;
  return &dynamic_cast<const ConversionWork&>(*column.pending).conversion;
}

void Defer(Column& column, Conversion conversion) {
  column.pending = std::make_shared<ConversionWork>(std::move(conversion));
}

void MaterializeColumn(Block& block, size_t index, BufferPool& pool) {
  if (const auto work = std::exchange(block.columns[index].pending, nullptr)) {
    work->Materialize(block, index, pool);
  }
}

Conversion ConversionOfPixels(Block& block, size_t index, BufferPool& pool) {
  const Conversion* pending = DeferredConversion(block.columns[index]);
  if (pending != nullptr && !pending->table) return *pending;
  MaterializeColumn(block, index, pool);
  return {};
}

}  // namespace pipeline::internal
