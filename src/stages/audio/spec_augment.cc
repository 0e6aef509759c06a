#include <algorithm>
#include <array>
#include <cstring>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/audio/span.h"
#include "src/stages/common/check_share.h"
#include "src/stages/common/length_axis.h"
#include "src/stages/common/result_field.h"

namespace pipeline {
namespace internal {
namespace {

// Some lines and columns of a spectrogram, whichever of them are its frames.
struct SpectrogramPart {
  float* first;
  int64_t stride;
  std::array<int64_t, 2> size;

  SpectrogramPart Slice(size_t axis, int64_t begin, int64_t count) const {
    SpectrogramPart part = *this;
    part.first += begin * (axis == 0 ? stride : 1);
    part.size[axis] = count;
    return part;
  }

  float Mean() const {
    std::array<double, 4> sums{};  // Several, so that additions overlap.
    for (int64_t y = 0; y < size[0]; ++y) {
      const float* line = first + y * stride;
      int64_t x = 0;
      for (; x + 4 <= size[1]; x += 4) {
        for (int i = 0; i < 4; ++i) sums[i] += line[x + i];
      }
      for (; x < size[1]; ++x) sums[0] += line[x];
    }
    return static_cast<float>((sums[0] + sums[1] + sums[2] + sums[3]) /
                              (size[0] * size[1]));
  }

  void Fill(float value) const {
    for (int64_t y = 0; y < size[0]; ++y)
      std::fill_n(first + y * stride, size[1], value);
  }
};

class SpecAugmentTransform final : public Transform {
 public:
  static constexpr const char* kType = "SpecAugment";

  struct Arguments {
    std::string field;
    SpecAugmentOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("n_time_masks", options.n_time_masks);
      arg("time_mask_param", options.time_mask_param);
      arg("n_freq_masks", options.n_freq_masks);
      arg("freq_mask_param", options.freq_mask_param);
      arg("p", options.p);
      arg("zero_masking", options.zero_masking);
      arg("seed", options.seed);
      arg("to", options.to);
      arg("length", options.length);
      arg("axis", options.axis);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    constexpr int64_t kMaxMasks = 10'000;
    const SpecAugmentOptions& options = args.options;
    for (const auto& [name, count] :
         {std::pair("n_time_masks", options.n_time_masks),
          std::pair("n_freq_masks", options.n_freq_masks)}) {
      if (count < 0 || count > kMaxMasks)
        FailArgument("{} is {}, but must be from 0 to {}.", name, count,
                     kMaxMasks);
    }
    CheckNotNegative("time_mask_param", options.time_mask_param);
    CheckNotNegative("freq_mask_param", options.freq_mask_param);
    CheckShare("p", options.p);
    const Role role = op.roles.Of(args.field);
    if (role.length_axis == kAxisMustBeGiven)
      FailArgument(
          "This works on single clips, so it must come before batching.");
    if (role.audio) {
      FailArgument(
          "The field {} holds samples. Make features of them first, with "
          "log_mel.",
          Quote(args.field));
    }
    op.roles[ResultName(args)] = role;
    op.field = args.field;
    op.random_draws = 1;
    op.costly = true;
  }

  SpecAugmentTransform(const Arguments& args, TransformSetup& setup)
      : index_(FieldIndex(setup.fields, args.field)), options_(args.options) {
    const Field field = setup.fields[index_];
    if (field.dtype != DType::kFloat32 || field.shape.size() != 2) {
      FailArgument(
          "This needs float32 features with two axes, but the field is {}.",
          FieldString(field));
    }
    time_axis_ = LengthAxis(field, setup.roles, options_.axis);
    if (!options_.length.empty())
      length_ = NumberFieldIndex(setup.fields, options_.length);
    result_ = PlaceResult(setup.fields, index_,
                          {ResultName(args), field.dtype, field.shape});
  }

  void Apply(Block& block, TransformContext& context) const override {
    const ColumnView in = block.view(index_);
    ColumnBuilder out(fields()[result_], block.rows());
    context.ForEachRow(block, [&](size_t row) {
      const std::array shape = {in.length(row, 0), in.length(row, 1)};
      const size_t bytes = in.size(row) * sizeof(float);
      const Buffer copy = context.pool().Allocate(bytes);
      const SpectrogramPart all = {reinterpret_cast<float*>(copy.data),
                                   shape[1], shape};
      const int64_t frames = RealFrames(block, row, shape[time_axis_]);
      if (bytes > 0) std::memcpy(copy.data, in.data(row), bytes);
      if (bytes > 0 && frames > 0) {
        Mask(all.Slice(time_axis_, 0, frames),
             context.RowKey(options_.seed, block.addresses[row]));
      }
      out.Adopt(row, copy.data, shape, copy.owner);
    });
    SetResult(block, result_, out.Finish());
  }

 private:
  int64_t RealFrames(const Block& block, size_t row, int64_t frames) const {
    if (!length_) return frames;
    const double real = NumberOfRow(block.view(*length_), row);
    if (real >= 0 && real <= frames) return static_cast<int64_t>(real);
    FailArgument("The field {} is {}, but the features have {} frames.",
                 Quote(options_.length), real, frames);
  }

  void Mask(const SpectrogramPart& features, uint64_t key) const {
    const float value = options_.zero_masking ? 0 : features.Mean();
    Draws draws(key);
    const auto mask = [&](size_t axis, int64_t count, int64_t param) {
      const auto size = static_cast<double>(features.size[axis]);
      const int64_t most =
          std::min(param, static_cast<int64_t>(size * options_.p));
      for (int64_t i = 0; i < count; ++i) {
        const double width = draws.Fraction() * most;
        const double begin = draws.Fraction() * (size - width);
        features
            .Slice(axis, static_cast<int64_t>(begin),
                   static_cast<int64_t>(width))
            .Fill(value);
      }
    };
    mask(time_axis_, options_.n_time_masks, options_.time_mask_param);
    mask(1 - time_axis_, options_.n_freq_masks, options_.freq_mask_param);
  }

  size_t index_;
  SpecAugmentOptions options_;
  size_t time_axis_ = 0;
  std::optional<size_t> length_;
  size_t result_ = 0;
};

const Factory kSpecAugmentFactory("spec_augment",
                                  TransformFromCall<SpecAugmentTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::SpecAugment(const std::string& field,
                             const SpecAugmentOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::SpecAugmentTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
