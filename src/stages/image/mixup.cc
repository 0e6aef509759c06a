// MixUp and CutMix. A row of a block is here a whole batch, which is mixed in
// its own memory. Since this reads the values, the batch is filled on the CPU
// even if the Loader has a GPU.

#include "pipeline/mixup.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/weighted_mean.h"
#include "src/base/beta.h"
#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/check_share.h"
#include "src/stages/image/pixels.h"
#include "src/stages/image/soft_labels.h"

namespace pipeline {
namespace internal {
namespace {

bool GivesBatches(const Op& op) {
  const auto gives = [](const OpPtr& input) { return GivesBatches(*input); };
  return op.traits().rows == RowMapping::kBatches ||
         (!op.inputs().empty() && std::ranges::all_of(op.inputs(), gives));
}

// Calls `mix(own, partner)` for each of the `real` rows, while its partner, the
// real row before it, is still unmixed.
template <typename Mix>
void MixWithPartners(void* batch, size_t row_bytes,
                     std::span<const int64_t> real, std::vector<char>& last,
                     const Mix& mix) {
  const auto row = [&](size_t i) {
    return static_cast<char*>(batch) + real[i] * row_bytes;
  };
  last.assign(row(real.size() - 1), row(real.size() - 1) + row_bytes);
  for (size_t i = real.size() - 1; i > 0; --i) mix(row(i), row(i - 1));
  mix(row(0), last.data());
}

class MixupTransform final : public Transform {
 public:
  static constexpr const char* kType = "Mixup";

  struct Arguments {
    std::string field;
    std::string labels;
    MixupOptions options;

    double alpha() const {
      return options.alpha.value_or(options.cutmix_alpha > 0 ? 0 : 1);
    }

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("labels", labels);
      arg("num_classes", options.num_classes);
      arg("alpha", options.alpha);
      arg("cutmix_alpha", options.cutmix_alpha);
      arg("p", options.p);
      arg("switch_p", options.switch_p);
      arg("label_smoothing", options.label_smoothing);
      arg("seed", options.seed);
      arg("layout", options.layout);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    constexpr int64_t kMaxClasses = int64_t{1} << 26;
    const MixupOptions& options = args.options;
    if (!GivesBatches(op.input)) {
      FailArgument(
          "This mixes the images of a batch, so it must come after batch.");
    }
    if (args.field == args.labels)
      FailArgument("The images and the labels must be different fields.");
    if (options.num_classes &&
        CheckPositive("num_classes", *options.num_classes) > kMaxClasses) {
      FailArgument("num_classes is {}, but must be at most {}.",
                   *options.num_classes, kMaxClasses);
    }
    CheckAlpha("alpha", args.alpha());
    CheckAlpha("cutmix_alpha", options.cutmix_alpha);
    if (args.alpha() == 0 && options.cutmix_alpha == 0) {
      FailArgument(
          "alpha and cutmix_alpha are both 0. For soft labels without mixing, "
          "give p=0.");
    }
    CheckShare("p", options.p);
    CheckShare("switch_p", options.switch_p);
    CheckShare("label_smoothing", options.label_smoothing);
    op.roles.Reset(args.labels);
    op.random_draws = 1;
    op.costly = true;
  }

  MixupTransform(const Arguments& args, TransformSetup& setup)
      : options_(args.options),
        alpha_(args.alpha()),
        index_(FieldIndex(setup.fields, args.field)),
        labels_(args.labels, options_.num_classes, options_.label_smoothing,
                setup) {
    const Field& field = setup.fields[index_];
    const Role& role = setup.roles.Of(args.field);
    CheckImages(field, role);
    for (const Field& other : setup.fields) {
      if (!role.image.annotations.contains(other.name)) continue;
      FailArgument(
          "{} has moved with {} so far, and would not fit a mixture of two "
          "images. Drop it first.",
          Quote(other.name), Quote(field.name));
    }
    row_bytes_ = DTypeSize(field.dtype);
    for (size_t axis = 1; axis < field.shape.size(); ++axis)
      row_bytes_ *= field.shape[axis];
    if (options_.cutmix_alpha > 0) FindPlanes(field, role);
    setup.fields[labels_.index()] = labels_.field();
  }

  void Apply(Block& block, TransformContext& context) const override {
    const ColumnView in = block.view(index_);
    ColumnBuilder images(in.field(), block.rows());
    ColumnBuilder labels(labels_.field(), block.rows(), &context.pool());
    Scratch& scratch = context.WorkerState<Scratch>();
    context.ForEachRow(block, [&](size_t batch) {
      const int64_t count = block.view(labels_.index()).length(batch);
      if (in.length(batch) != count) {
        FailArgument("The batch has {} images, but {} labels.",
                     in.length(batch), count);
      }
      float* weights = labels_.Write(block, batch, labels, scratch.real);
      Tensor pixels = in.ToTensor(batch);
      const uint64_t key =
          context.RowKey(options_.seed, block.addresses[batch]);
      if (scratch.real.size() > 1 && row_bytes_ > 0 &&
          Happens(key, kIfMixed, options_.p)) {
        const double lambda = MixImages(pixels, key, scratch);
        Blend(DType::kFloat32, weights, labels_.Classes(block, batch), lambda,
              scratch);
      }
      images.Adopt(batch, pixels.data(), pixels.shape(), pixels.owner());
    });
    block.columns[index_] = images.Finish();
    block.columns[labels_.index()] = labels.Finish();
  }

 private:
  // What each number of a batch's random stream decides.
  enum Draw : uint8_t { kIfMixed, kIfCut, kLambda, kCentreY, kCentreX };

  struct Scratch {
    std::vector<int64_t> real;  // The rows that take part.
    std::vector<char> last;
  };

  static void CheckAlpha(std::string_view name, double alpha) {
    if (alpha == 0 || (alpha >= kMinBetaAlpha && alpha <= kMaxBetaAlpha))
      return;
    FailArgument("{} is {}, but must be 0, or from {} to {}.", name, alpha,
                 kMinBetaAlpha, kMaxBetaAlpha);
  }

  static void CheckImages(const Field& field, const Role& role) {
    if ((field.dtype != DType::kUInt8 && !IsFloat(field.dtype)) ||
        field.shape.size() < 2) {
      FailArgument(
          "This needs a batch of uint8 or float images, neither encoded nor "
          "ragged, but the field is {}.",
          FieldString(field));
    }
    if (std::count(field.shape.begin() + 1, field.shape.end(), -1) > 0 ||
        role.padding_hidden) {
      FailArgument(
          "The images {} may differ in size, so one's padding could be mixed "
          "into another. Resize or crop them to one size before batching. If a "
          "function makes them, declare their shape with its fields=.",
          FieldString(field));
    }
  }

  ImageLayout ChooseLayout(const Field& field, const Role& role) const {
    constexpr int64_t kMaxChannels = 4;
    const std::optional<ImageLayout> known = role.image.layout;
    if (known && options_.layout && known != options_.layout) {
      FailArgument(
          "An earlier stage gave {} the other layout. Leave out "
          "layout=.",
          FieldString(field));
    }
    if (known) return *known;
    if (options_.layout) return *options_.layout;
    const bool first = field.shape.end()[-3] <= kMaxChannels;
    const bool last = field.shape.back() <= kMaxChannels;
    if (first == last) {
      FailArgument(
          "It is not clear whether the channels of {} come first or last. Give "
          "layout='CHW' or 'HWC'.",
          FieldString(field));
    }
    return first ? ImageLayout::kCHW : ImageLayout::kHWC;
  }

  // In either layout, an image or a clip is a run of planes of one size.
  void FindPlanes(const Field& field, const Role& role) {
    const size_t rank = field.shape.size();
    if (rank < 3 || rank > 5) {
      FailArgument(
          "CutMix needs a batch of images or clips, but the field is {}.",
          FieldString(field));
    }
    const bool interleaved =
        rank > 3 && ChooseLayout(field, role) == ImageLayout::kHWC;
    const size_t height_axis = rank - (interleaved ? 3 : 2);
    size_ = {field.shape[height_axis], field.shape[height_axis + 1]};
    pixel_bytes_ =
        DTypeSize(field.dtype) * (interleaved ? field.shape.back() : 1);
  }

  static bool Happens(uint64_t key, Draw draw, double chance) {
    constexpr uint64_t kChances = uint64_t{1} << 53;
    return RandomBelow(key, draw, kChances) <
           static_cast<uint64_t>(chance * kChances);
  }

  // Returns the weight of each row's own image.
  double MixImages(Tensor& pixels, uint64_t key, Scratch& scratch) const {
    const bool cuts = options_.cutmix_alpha > 0 &&
                      (alpha_ == 0 || Happens(key, kIfCut, options_.switch_p));
    const double lambda =
        RandomBeta(Hash({key, kLambda}), cuts ? options_.cutmix_alpha : alpha_);
    if (cuts) return PasteBox(pixels, lambda, key, scratch);
    Blend(pixels.dtype(), pixels.data(), row_bytes_ / DTypeSize(pixels.dtype()),
          lambda, scratch);
    return lambda;
  }

  static void Blend(DType dtype, void* rows, size_t row_size, double lambda,
                    Scratch& scratch) {
    MixWithPartners(rows, row_size * DTypeSize(dtype), scratch.real,
                    scratch.last, [&](char* own, const char* partner) {
                      WeightedMean(dtype, own, partner, row_size, lambda);
                    });
  }

  // The box is drawn as torchvision draws it, and clipped to the image.
  double PasteBox(Tensor& pixels, double lambda, uint64_t key,
                  Scratch& scratch) const {
    const auto choose = [&](Draw draw, int64_t side) {
      const auto centre = static_cast<int64_t>(RandomBelow(key, draw, side));
      const auto half = static_cast<int64_t>(0.5 * std::sqrt(1 - lambda) *
                                             static_cast<double>(side));
      return std::pair(std::max<int64_t>(centre - half, 0),
                       std::min(centre + half, side));
    };
    const std::pair<int64_t, int64_t> ys = choose(kCentreY, size_.height);
    const std::pair<int64_t, int64_t> xs = choose(kCentreX, size_.width);
    const int64_t width = xs.second - xs.first;
    const size_t line_bytes = size_.width * pixel_bytes_;
    const auto paste = [&](char* own, const char* partner) {
      for (size_t plane = 0; plane < row_bytes_;
           plane += size_.height * line_bytes) {
        for (int64_t y = ys.first; y < ys.second; ++y) {
          const size_t at = plane + y * line_bytes + xs.first * pixel_bytes_;
          std::memcpy(own + at, partner + at, width * pixel_bytes_);
        }
      }
    };
    MixWithPartners(pixels.data(), row_bytes_, scratch.real, scratch.last,
                    paste);
    return 1 - static_cast<double>(width * (ys.second - ys.first)) /
                   static_cast<double>(size_.height * size_.width);
  }

  MixupOptions options_;
  double alpha_;
  size_t index_;
  SoftLabels labels_;
  size_t row_bytes_ = 0;
  ImageSize size_;  // These two are only for CutMix.
  size_t pixel_bytes_ = 0;
};

const Factory kMixupFactory("mixup", TransformFromCall<MixupTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Mixup(const std::string& field, const std::string& labels,
                       const MixupOptions& options, const Location& at) const {
  return internal::MakeTransform<internal::MixupTransform>(
      *this, {field, labels, options}, at);
}

}  // namespace pipeline
