#include "src/stages/batch/bucket.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/stages/batch/collate_groups.h"

namespace pipeline {
namespace internal {
namespace {

// These two decide the order, and so belong to the state format.
constexpr int64_t kMinDefaultWait = 10'000;
constexpr int64_t kDefaultWaitPerRow = 8;

using Numbers = std::vector<int64_t>;
using Boundaries = std::vector<LengthLimit>;

std::string BoundariesString(const Boundaries& boundaries) {
  return fmt::format("[{}]", Join(boundaries, [](const LengthLimit& boundary) {
                       return boundary.ToString();
                     }));
}

// Returns BucketOp::size().
int64_t CheckBuckets(const Boundaries& boundaries, const Numbers& sizes,
                     bool pad_to_boundary) {
  const auto is_finite = [](const LengthLimit& boundary) {
    return std::isfinite(boundary.value());
  };
  if (!std::ranges::all_of(boundaries, is_finite) ||
      !std::ranges::is_sorted(boundaries, {}, &LengthLimit::value)) {
    FailArgument("The boundaries are {}, but must rise, and be finite.",
                 BoundariesString(boundaries));
  }
  if (sizes.size() != boundaries.size() + 1) {
    FailArgument("{} boundaries make {} buckets, but there are {} sizes.",
                 boundaries.size(), boundaries.size() + 1, sizes.size());
  }
  if (pad_to_boundary && boundaries.empty()) {
    FailArgument("pad_to_boundary needs at least one boundary.");
  }
  for (const int64_t size : sizes) CheckPositive("A batch's size", size);
  const bool same =
      std::all_of(sizes.begin(), sizes.end() - (pad_to_boundary ? 1 : 0),
                  [&](int64_t size) { return size == sizes[0]; });
  return same ? sizes[0] : -1;
}

int64_t MaxWait(const Numbers& sizes, const BucketOptions& options) {
  if (!options.max_wait) {
    int64_t rows = 0;
    for (const int64_t size : sizes) rows += std::min<int64_t>(size, INT32_MAX);
    return std::max(kMinDefaultWait, kDefaultWaitPerRow * rows);
  }
  CheckPositive("max_wait", *options.max_wait);
  return *options.max_wait;
}

// Checks what only the fields can decide.
std::shared_ptr<const ScalarKey> BucketKey(ScalarKey key,
                                           const Boundaries& boundaries,
                                           bool pad_to_boundary) {
  if (!key.empty() && pad_to_boundary) {
    FailArgument(
        "pad_to_boundary needs the length of an array, since a scalar does not "
        "say how far to pad. Use shapes or multiple_of.");
  }
  if (key.empty()) {
    for (const LengthLimit& boundary : boundaries) {
      const int64_t length = boundary.Whole("A boundary");
      if (length >= 1 && length <= INT32_MAX) continue;
      FailArgument(
          "The boundaries are {}, but must rise, from 1 to at most {}.",
          BoundariesString(boundaries), INT32_MAX);
    }
  }
  return std::make_shared<const ScalarKey>(std::move(key));
}

template <typename Number>
Boundaries BoundariesOf(const std::vector<Number>& numbers) {
  Boundaries boundaries;
  for (const Number& number : numbers)
    boundaries.push_back(LengthLimit::Of(number));
  return boundaries;
}

Dataset MakeBucket(const OpPtr& input, const std::vector<std::string>& fields,
                   const Boundaries& boundaries, const Numbers& sizes,
                   const BucketOptions& options, const Location& at) {
  // A batch that must be full could not lose a damaged row after it is chosen.
  const DeferredOps deferred(
      input, options.batch.drop_remainder ? Drops::kNothing : Drops::kDamage,
      fields);
  if (!deferred.by_numbers()) {
    return MakeDataset<BucketOp>("Bucket", at, input, RowMapping::kBatches,
                                 fields, boundaries, sizes, options);
  }
  const Dataset groups =
      MakeDataset<BucketOp>("Bucket", at, deferred.input(), RowMapping::kGroups,
                            deferred.fields(), boundaries, sizes, options);
  const auto& op = static_cast<const BucketOp&>(*OpOf(groups));
  return CollateGroups(deferred.ApplyTo(groups),
                       {.options = options.batch,
                        .size = op.size(),
                        .padding_rows = static_cast<size_t>(sizes[0])},
                       op.info().location);
}

const Factory kBucketFactory("bucket", [](CallReader& call) {
  BucketOptions options = {.batch = ReadBatchOptions(call)};
  call.Read("pad_to_boundary", options.pad_to_boundary);
  call.Read("max_wait", options.max_wait);
  call.Read("axis", options.axis);
  return MakeBucket(OpOf(call.input()),
                    call.Get<std::vector<std::string>>("fields"),
                    BoundariesOf(call.Get<std::vector<Scalar>>("boundaries")),
                    call.Get<Numbers>("sizes"), options, call.at());
});

}  // namespace

BucketOp::BucketOp(OpInfo info, OpPtr input, RowMapping rows,
                   const std::vector<std::string>& fields,
                   Boundaries boundaries, Numbers sizes,
                   const BucketOptions& options)
    : RegroupOp(std::move(info), std::move(input), rows),
      size_(CheckBuckets(boundaries, sizes, options.pad_to_boundary)),
      boundaries_(std::move(boundaries)),
      sizes_(std::move(sizes)),
      max_wait_(MaxWait(sizes_, options)),
      pad_to_boundary_(options.pad_to_boundary),
      drop_remainder_(options.batch.drop_remainder),
      arguments_(fmt::format(
          "{}, boundaries={}, sizes={}, max_wait={}{}{}{}",
          BatchLayout::DescribeFields(fields), BoundariesString(boundaries_),
          ShapeString(sizes_), max_wait_,
          pad_to_boundary_ ? ", pad_to_boundary" : "",
          BatchLayout::Describe(options.batch), DescribeAxis(options.axis))),
      keys_(schema(), [this, fields, axis = options.axis](const Schema& given) {
        return BucketKey(ScalarKey(given, fields, axis), boundaries_,
                         pad_to_boundary_);
      }) {
  if (only_groups()) {
    sizes_.push_back(1);
    return;
  }
  layouts_.emplace(BatchLayout::For(
      this->input(), {options.batch, size_, fields, options.axis}));
  if (layouts_->known() != nullptr) SetSchema(layouts_->known()->schema());
  BatchLayout::UpdateRoles(this->input(), options.batch, ChangeRoles());
}

BatchFrame BucketOp::FrameOf(size_t bucket) const {
  BatchFrame frame = {static_cast<size_t>(sizes_[bucket])};
  if (pad_to_boundary_)
    frame.length = boundaries_[bucket].Whole("A boundary") - 1;
  return frame;
}

std::unique_ptr<Stage> BucketOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only == nullptr || !layouts_)
    return OpenBuckets(args);
  const auto frame_for = [this](int64_t length) {
    return FrameOf(std::ranges::upper_bound(
                       boundaries_.begin(),
                       boundaries_.end() - (pad_to_boundary_ ? 1 : 0),
                       static_cast<double>(length), {}, &LengthLimit::value) -
                   boundaries_.begin());
  };
  return OpenPaddingBatch(*this, *layouts_, frame_for, args);
}

}  // namespace internal

Dataset Dataset::Bucket(const std::vector<std::string>& fields,
                        const std::vector<int64_t>& boundaries,
                        const std::vector<int64_t>& sizes,
                        const BucketOptions& options,
                        const Location& at) const {
  return internal::MakeBucket(op_, fields, internal::BoundariesOf(boundaries),
                              sizes, options, at);
}

Dataset Dataset::BucketByValue(const std::vector<std::string>& fields,
                               const std::vector<double>& boundaries,
                               const std::vector<int64_t>& sizes,
                               const BucketOptions& options,
                               const Location& at) const {
  return internal::MakeBucket(op_, fields, internal::BoundariesOf(boundaries),
                              sizes, options, at);
}

}  // namespace pipeline
