#include "src/loader/delivery.h"

#include <algorithm>
#include <vector>

#include "kernels/backend.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

// Only the host can cut a ragged field into rows, so it keeps their shapes.
bool StaysOnHost(const Field& field) {
  return IsString(field.dtype) || field.name.ends_with(kShapesSuffix);
}

Tuple SendRows(const ColumnView& column, size_t rows, Backend& backend,
               BufferPool& pool) {
  const Field& field = column.field();
  Tuple tensors;
  if (column.column().kind() == Column::Kind::kStagedTransfers) {
    for (size_t row = 0; row < rows; ++row)
      tensors.push_back(column.handle<StagedTransfer>(row).Send());
    return tensors;
  }
  // A GPU's vector loads need it, and frameworks assume it of a whole tensor.
  constexpr size_t kRowAlignment = 16;
  const auto step =
      static_cast<int64_t>(kRowAlignment / DTypeSize(field.dtype));
  std::vector<int64_t> firsts = {0};
  for (size_t row = 0; row < rows; ++row) {
    tensors.emplace_back(field.dtype, column.shape(row),
                         const_cast<char*>(column.data(row)), nullptr);
    firsts.push_back(firsts.back() +
                     (tensors.back().size() + step - 1) / step * step);
  }
  if (rows == 1) return {backend.Upload(tensors[0], pool, nullptr)};

  // A block's records cross in one transfer, and share a buffer.
  Tensor joined = AllocateTensor(field.dtype, {firsts.back()}, &pool);
  for (size_t row = 0; row < rows; ++row) {
    std::copy_n(static_cast<const char*>(tensors[row].data()),
                tensors[row].byte_size(),
                static_cast<char*>(joined.data()) +
                    firsts[row] * DTypeSize(field.dtype));
  }
  joined = backend.Upload(joined, pool, nullptr);
  for (size_t row = 0; row < rows; ++row)
    tensors[row] = joined.View(firsts[row], tensors[row].shape());
  return tensors;
}

}  // namespace

std::optional<DeviceTarget> TargetFor(const Device& device, const Op& last) {
  if (!device.is_cuda()) return std::nullopt;
  const Op* producer = &last;
  while (producer->traits().rows == RowMapping::kForwards)
    producer = &producer->input();
  return DeviceTarget{MakeCudaBackend(device), producer};
}

BlockPtr SendToDevice(const Block& block, const DeviceTarget& target,
                      BufferPool& pool) {
  auto sent = std::make_shared<Block>(block);
  const size_t rows = block.good_rows();  // No row after a fault is handed out.
  try {
    for (size_t i = 0; i < block.columns.size() && rows > 0; ++i) {
      const Field& field = (*block.schema)[i];
      const Column& column = block.columns[i];
      if (column.kind() == Column::Kind::kElements && StaysOnHost(field))
        continue;
      const auto tensors = std::make_shared<const Tuple>(
          SendRows(block.view(i), rows, *target.backend, pool));
      ColumnBuilder on_device(field, column);
      on_device.SetHandles(Column::Kind::kTensors, tensors->data(),
                           sizeof(Tensor), rows, tensors, column.value_bytes());
      sent->columns[i] = on_device.Finish();
    }
  } catch (const std::exception&) {
    sent->FailEveryRow(target.producer->info().AnnotateCurrent());
  }
  return sent;
}

}  // namespace pipeline::internal
