#include "kernels/grid_plan.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "kernels/parallel.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

int64_t ProductOf(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1},
                         std::multiplies());
}

int64_t DivideUp(int64_t size, int64_t step) {
  return (size + step - 1) / step;
}

GridJob::Mode GridModeOf(const FillJob& fill) {
  if (fill.mask) return GridJob::Mode::kMask;
  if (fill.conversion == nullptr) return GridJob::Mode::kCopy;
  if (fill.conversion->table) return GridJob::Mode::kTable;
  return fill.conversion->from == fill.dtype ? GridJob::Mode::kCopy
                                             : GridJob::Mode::kCast;
}

}  // namespace

GridPlan::GridPlan(const FillJob& fill) : fill_(&fill) {
  const int64_t elements = ElementCount(fill.BatchShape());
  if (elements == 0) return;
  const Conversion* conversion = fill.conversion;
  job_.mode = GridModeOf(fill);
  job_.rows = std::ssize(fill.pad.rows);
  job_.left = fill.pad.side == Side::kLeft;
  job_.from = conversion != nullptr ? conversion->from : fill.dtype;
  job_.to = fill.dtype;
  job_.from_size = DTypeSize(job_.from);
  job_.to_size = DTypeSize(job_.to);
  if (fill.padding != nullptr) {
    std::memcpy(&job_.padding, fill.padding, job_.to_size);
  }
  for (int64_t row = 0; row < job_.rows; ++row) {
    const int64_t count = fill.mask ? 0 : ProductOf(fill.pad.RowShape(row));
    starts_.push_back(starts_.back() + count * job_.from_size);
  }
  if (conversion == nullptr &&
      starts_.back() == static_cast<size_t>(elements) * job_.to_size) {
    return;
  }

  if (conversion != nullptr && conversion->IsOfImages()) {
    DescribeImages();
  } else {
    DescribeArrays();
  }
  const std::span<const int64_t> padded(header_.data(), job_.axes);
  job_.lines_per_row = ProductOf(padded.first(job_.axes - 2));
  job_.line_words = ProductOf(padded.last(2));
  job_.segments_per_line = DivideUp(job_.line_words, kSegmentWords);
  job_.segments = static_cast<int64_t>(fill.pad.batch_rows) *
                  job_.lines_per_row * job_.segments_per_line;
  constexpr int64_t kLine = 128;
  job_.table_at = DivideUp(std::ssize(header_) * 8, kLine) * kLine;
  job_.values_at = job_.table_at;
  if (job_.mode == GridJob::Mode::kTable) {
    job_.values_at += static_cast<int64_t>(conversion->table->byte_size());
  }
}

// The last padded axis and all after it become one, so that lines are long.
void GridPlan::DescribeArrays() {
  const PadJob& pad = fill_->pad;
  size_t outer = 0;
  for (size_t i = 0; i < pad.row_shapes.size(); ++i) {
    const size_t axis = i % pad.padded_shape.size();
    if (pad.row_shapes[i] != pad.padded_shape[axis]) {
      outer = std::max(outer, axis);
    }
  }
  const auto line_of = [outer](std::span<const int64_t> shape) {
    return ProductOf(shape.subspan(outer));
  };

  int64_t per_word = 1;
  if (job_.mode == GridJob::Mode::kCopy) {
    int64_t lines = line_of(pad.padded_shape);
    for (int64_t row = 0; row < job_.rows; ++row) {
      lines |= line_of(pad.RowShape(row));
    }
    for (; job_.to_size < 8 && lines % (2 * per_word) == 0; per_word *= 2) {
      job_.padding |= job_.padding << (8 * job_.to_size);
      job_.from_size = job_.to_size *= 2;
    }
  }

  job_.axes = static_cast<int32_t>(outer + 2);
  header_.assign(pad.padded_shape.begin(), pad.padded_shape.begin() + outer);
  header_.insert(header_.end(), {line_of(pad.padded_shape) / per_word, 1});
  for (int64_t row = 0; row < job_.rows; ++row) {
    const std::span<const int64_t> shape = pad.RowShape(row);
    header_.push_back(static_cast<int64_t>(starts_[row] / job_.from_size));
    for (size_t axis = 0; axis < outer; ++axis) {
      header_.insert(
          header_.end(),
          {shape[axis], ProductOf(shape.subspan(axis + 1)) / per_word});
    }
    header_.insert(header_.end(), {line_of(shape) / per_word, 1, 1, 1});
  }
}

// As [H, W, C], or [C, H, W, 1]. A flip is a negative stride.
void GridPlan::DescribeImages() {
  const PadJob& pad = fill_->pad;
  const Conversion& conversion = *fill_->conversion;
  const bool planar = conversion.channels_first;
  job_.axes = planar ? 4 : 3;
  if (conversion.table_channels() > 1) {
    job_.channel =
        planar ? GridJob::Channel::kFirstAxis : GridJob::Channel::kLastAxis;
  }
  header_.assign(pad.padded_shape.begin(), pad.padded_shape.end());
  header_.resize(job_.axes, 1);
  for (int64_t row = 0; row < job_.rows; ++row) {
    const std::span<const int64_t> shape = pad.RowShape(row);
    const int64_t height = shape[planar ? 1 : 0];
    const int64_t width = shape[planar ? 2 : 1];
    const int64_t channels = shape.size() == 2 ? 1 : shape[planar ? 0 : 2];
    const bool flip = conversion.Flips(row);
    header_.push_back(static_cast<int64_t>(starts_[row]) +
                      (flip ? (width - 1) * channels : 0));
    if (planar) header_.insert(header_.end(), {channels, 1});
    header_.insert(header_.end(),
                   {height, width * channels, width,
                    flip ? -channels : channels, planar ? 1 : channels, 1});
  }
}

uint32_t GridPlan::blocks() const {
  constexpr int64_t kMaxBlocks = 1 << 20;  // Beyond that, each warp loops.
  return static_cast<uint32_t>(std::min(
      kMaxBlocks, DivideUp(job_.segments, kGridBlockThreads / kWarpLanes)));
}

void GridPlan::WriteInput(char* input, Executor* executor) const {
  std::copy(header_.begin(), header_.end(), reinterpret_cast<int64_t*>(input));
  if (job_.mode == GridJob::Mode::kTable) {
    const Tensor& table = *fill_->conversion->table;
    std::memcpy(input + job_.table_at, table.data(), table.byte_size());
  }
  ForEachPart(executor, starts_.size() - 1, starts_.back(),
              [&](size_t begin, size_t end) {
                for (size_t row = begin; row < end; ++row) {
                  std::copy_n(fill_->pad.rows[row],
                              starts_[row + 1] - starts_[row],
                              input + job_.values_at + starts_[row]);
                }
              });
}

}  // namespace pipeline::internal
