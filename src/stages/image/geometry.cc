// The stages that resize and crop images. They differ only in the Cut that they
// choose.

#include <array>
#include <cmath>
#include <utility>

#include "src/stages/image/annotations.h"
#include "src/stages/image/image_transform.h"
#include "src/stages/image/pixels.h"

namespace pipeline {
namespace internal {
namespace {

// More is most likely a batch, or an image whose channels come first.
constexpr int64_t kMaxChannels = 16;

size_t GeometryFieldIndex(const Schema& fields, const std::string& name) {
  const size_t index = FieldIndex(fields, name);
  const Field& field = fields[index];
  const size_t rank = field.shape.size();
  if (field.dtype != DType::kUInt8 || rank < 2 || rank > 3 ||
      (rank == 3 && field.shape[2] > kMaxChannels)) {
    FailArgument(
        "This needs a uint8 image of height by width by up to {} channels, but "
        "the field is {}. {}",
        kMaxChannels, FieldString(field),
        IsString(field.dtype) ? "Decode it first."
                              : "It comes before normalize and batch.");
  }
  return index;
}

std::string DescribeSize(ImageSize size) {
  constexpr int64_t kLongestSide = int64_t{1} << 24;
  if (std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > kLongestSide) {
    FailArgument("size is {} by {}, but each side must be from 1 to {}.",
                 size.height, size.width, kLongestSide);
  }
  return fmt::format(", size={}x{}", size.height, size.width);
}

class GeometryStep : public ImageStep {
 public:
  void Plan(Block& block, const StepContext& context,
            std::vector<ImagePlan>& plans) const final {
    if (plans.empty()) Start(block, plans);
    std::vector<Motion> motions(annotations_.empty() ? 0 : block.rows());
    ForEachRow(block, [&](size_t row) {
      plans[row].cuts.push_back(
          Choose(plans[row].size(), context, block.addresses[row]));
      if (!motions.empty()) motions[row] = {plans[row].cuts.back()};
    });
    annotations_.Move(block, motions, context.pool);
  }

 protected:
  // `size` is -1 by -1 if it varies.
  GeometryStep(const OpInfo& op, Schema fields, const MovedImage& image,
               ImageSize size, bool crops)
      : ImageStep(op, GeometryFieldIndex(fields, image.name)),
        input_(fields[index()]),
        role_(image.role),
        annotations_(op, image, size, crops, fields) {
    RefuseChannelsFirst(input_.name, input_.shape, role_);
    fields[index()].shape[0] = size.height;
    fields[index()].shape[1] = size.width;
    SetSchema(std::move(fields));
  }

  virtual Cut Choose(ImageSize image, const StepContext& context,
                     const Address& address) const = 0;

 private:
  void Start(Block& block, std::vector<ImagePlan>& plans) const {
    plans.resize(block.rows());
    const ColumnView column(input_, block.columns[index()]);
    ForEachRow(block, [&](size_t row) {
      std::array<int64_t, 3> shape = {0, 0, 1};
      column.GetShape(row, shape.data());
      const auto [height, width, channels] = shape;
      if (height == 0 || width == 0 || channels == 0 ||
          channels > kMaxChannels) {
        FailArgument(
            "The image {} is {} by {} by {}, but needs a pixel or more, of 1 "
            "to {} channels.",
            Quote(input_.name), height, width, channels, kMaxChannels);
      }
      RefuseChannelsFirst(input_.name, {shape.data(), input_.shape.size()},
                          role_);
      // They are only read.
      auto* data =
          reinterpret_cast<uint8_t*>(const_cast<char*>(column.data(row)));
      plans[row].pixels = {data,
                           {height, width},
                           static_cast<size_t>(channels),
                           static_cast<size_t>(width * channels)};
    });
  }

  Field input_;
  Role role_;
  ImageAnnotations annotations_;
};

class ResizeStep : public GeometryStep {
 public:
  static std::string Describe(const ResizeOptions& options) {
    CheckPositive("max_pixels", options.max_pixels);
    if (options.size.has_value() == options.shorter.has_value()) {
      FailArgument("Give either size or shorter.");
    }
    std::string text;
    if (options.size) {
      if (options.max_longer)
        FailArgument("max_longer goes with shorter, and not with size.");
      text = DescribeSize(*options.size);
      CheckPixels("resized image", *options.size, options.max_pixels, "resize");
    }
    if (options.shorter) {
      text = fmt::format(", shorter={}",
                         CheckPositive("shorter", *options.shorter));
    }
    if (options.max_longer) {
      text += fmt::format(", max_longer={}",
                          CheckPositive("max_longer", *options.max_longer));
    }
    return text;
  }

  ResizeStep(const OpInfo& op, const Schema& fields, const MovedImage& image,
             const ResizeOptions& options)
      : GeometryStep(op, fields, image,
                     options.size.value_or(ImageSize{-1, -1}), false),
        options_(options) {}

 private:
  Cut Choose(ImageSize image, const StepContext& /*context*/,
             const Address& /*address*/) const override {
    return ResizeCut(image, options_);
  }

  ResizeOptions options_;
};

class CenterCropStep : public GeometryStep {
 public:
  static std::string Describe(ImageSize size) { return DescribeSize(size); }

  CenterCropStep(const OpInfo& op, const Schema& fields,
                 const MovedImage& image, ImageSize size)
      : GeometryStep(op, fields, image, size, true), size_(size) {}

 private:
  Cut Choose(ImageSize image, const StepContext& /*context*/,
             const Address& /*address*/) const override {
    return CenterCut(image, size_);
  }

  ImageSize size_;
};

class RandomResizedCropStep : public GeometryStep {
 public:
  static std::string Describe(ImageSize size,
                              const RandomResizedCropOptions& options) {
    const auto bounds = [](const char* name, std::pair<double, double> range) {
      const auto [low, high] = range;
      if (!(low > 0 && low <= high && std::isfinite(high))) {
        FailArgument(
            "{} is ({}, {}), but must be two positive numbers in order.", name,
            low, high);
      }
      return fmt::format(", {}=({}, {})", name, low, high);
    };
    return DescribeSize(size) + bounds("scale", options.scale) +
           bounds("ratio", options.ratio) +
           fmt::format(", seed={}", options.seed);
  }

  RandomResizedCropStep(const OpInfo& op, const Schema& fields,
                        const MovedImage& image, ImageSize size,
                        const RandomResizedCropOptions& options)
      : GeometryStep(op, fields, image, size, true),
        size_(size),
        options_(options) {}

 private:
  Cut Choose(ImageSize image, const StepContext& context,
             const Address& address) const override {
    return RandomCut(image, size_, options_,
                     context.RowKey(options_.seed, address));
  }

  ImageSize size_;
  RandomResizedCropOptions options_;
};

template <typename S, typename... Args>
Dataset MakeGeometry(std::string type, const Location& at, const OpPtr& input,
                     const MovedImage& image, const Args&... args) {
  const Transform::Spec spec = {
      [&](const OpInfo& /*op*/) {
        return Quote(image.name) + S::Describe(args...) + image.Describe();
      },
      [image, args...](const OpInfo& op, const Schema& schema) {
        return std::make_shared<const S>(op, schema, image, args...);
      },
      image.draws(),
      [&](Roles& roles) { image.UpdateRoles(roles); },
      {.options = {"boxes", "masks", "seed"}}};
  return MakeDataset<ImageTransform>(std::move(type), at, input, image.name,
                                     true, spec);
}

}  // namespace
}  // namespace internal

Dataset Dataset::Resize(const std::string& field, const ResizeOptions& options,
                        const Location& at) const {
  return internal::MakeGeometry<internal::ResizeStep>(
      "Resize", at, op_,
      {field, options.boxes, options.masks, op_->roles().Of(field)}, options);
}

Dataset Dataset::CenterCrop(const std::string& field, ImageSize size,
                            const CenterCropOptions& options,
                            const Location& at) const {
  return internal::MakeGeometry<internal::CenterCropStep>(
      "CenterCrop", at, op_,
      {field, options.boxes, options.masks, op_->roles().Of(field)}, size);
}

Dataset Dataset::RandomResizedCrop(const std::string& field, ImageSize size,
                                   const RandomResizedCropOptions& options,
                                   const Location& at) const {
  return internal::MakeGeometry<internal::RandomResizedCropStep>(
      "RandomResizedCrop", at, op_,
      {field, options.boxes, options.masks, op_->roles().Of(field),
       std::pair("RandomResizedCrop", options.seed)},
      size, options);
}

}  // namespace pipeline
