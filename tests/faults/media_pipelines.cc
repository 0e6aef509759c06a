#include "tests/faults/media_pipelines.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "pipeline/pipeline.h"

namespace pipeline::testing {
namespace {

constexpr int64_t kLabels = 5;
constexpr ImageSize kCrop = {12, 12};

// Copies the samples, and lists them in the manifests `medium`.jsonl and
// damaged-`medium`.jsonl. The second also names a cut file and a missing one.
void WriteManifests(const std::string& folder, const std::string& medium,
                    const std::vector<std::string>& extensions) {
  const auto line = [](const std::string& name, size_t row) {
    return fmt::format(
        R"({{"data":"{0}","frames":["{0}","{0}"],"label":{1},"seconds":{2}}})"
        "\n",
        name, row % kLabels, 0.04 + 0.01 * static_cast<double>(row * 3 % 7));
  };
  std::string whole;
  std::string damaged;
  for (size_t row = 0; row < 16; ++row) {
    const std::string name = medium + "." + extensions[row % extensions.size()];
    const std::string contents = ReadFile(FAULT_SAMPLES "/" + name);
    WriteFile(folder + name, contents);
    whole += line(name, row);
    damaged += line(name, row);
    if (row == 7) {
      const std::string cut = "cut-" + medium;
      WriteFile(folder + cut, contents.substr(0, 30));
      damaged += line(cut, row);
    }
    if (row == 12) damaged += line("missing", row);
  }
  WriteFile(folder + medium + ".jsonl", whole);
  WriteFile(folder + "damaged-" + medium + ".jsonl", damaged);
}

// The fields `label` and `seconds`, and in `data` a file's bytes, or with
// `clips` those of a list of files.
Dataset DrawManifest(Drawing& drawing, const std::string& medium, bool clips) {
  const std::string& folder = drawing.Folder();
  const std::string manifest =
      folder + (drawing.OneIn(3) ? "damaged-" : "") + medium + ".jsonl";
  drawing.Note(manifest);
  Features features = {{"label", {}}, {"seconds", {DType::kFloat64}}};
  features.emplace_back(clips ? "frames" : "data",
                        Feature{DType::kText, clips ? Shape{2} : Shape{}});
  Dataset data = ReadJsonl(manifest, {.features = features});
  if (clips) data = data.Rename({{"frames", "data"}});
  if (drawing.Maybe(4, "ShuffleGlobal")) data = data.ShuffleGlobal();
  if (drawing.Maybe(5, "Shard")) data = data.Shard(1, 2);
  data = data.ReadFile("data", {.root = folder});
  return drawing.Maybe(3, "Shuffle") ? data.Shuffle(7) : data;
}

// Also where nothing is damaged, since no injected failure may be dropped.
Dataset MaybeSkipErrors(Drawing& drawing, const Dataset& data) {
  if (drawing.OneIn(4)) return data;
  drawing.Note("SkipErrors");
  return data.SkipErrors(10);
}

Dataset Cropped(Drawing& drawing, const Dataset& data) {
  const Interpolation interpolation =
      drawing.OneOf({Interpolation::kBilinear, Interpolation::kBicubic,
                     Interpolation::kNearest});
  if (drawing.Maybe(3, "RandomCrop")) {
    return data.RandomCrop(
        "data", kCrop, {.padding = {3}, .padding_mode = PaddingMode::kReflect});
  }
  if (drawing.Maybe(2, "Resize CenterCrop")) {
    return data.Resize("data", {.shorter = 14, .interpolation = interpolation})
        .CenterCrop("data", kCrop);
  }
  drawing.Note("RandomResizedCrop");
  return data.RandomResizedCrop("data", kCrop,
                                {.interpolation = interpolation});
}

Dataset Augmented(Drawing& drawing, Dataset data) {
  if (drawing.Maybe(3, "RandomFlip")) data = data.RandomFlip("data");
  if (drawing.Maybe(3, "ColorJitter")) {
    data = data.ColorJitter(
        "data", {.contrast = std::pair(0.5, 1.5), .hue = std::pair(-0.1, 0.1)});
  }
  if (drawing.Maybe(3, "RandomGrayscale"))
    data = data.RandomGrayscale("data", {.p = 0.5});
  if (drawing.Maybe(3, "GaussianBlur"))
    data = data.GaussianBlur("data", {3, 3});
  if (drawing.Maybe(3, "RandAugment")) data = data.RandAugment("data");
  if (drawing.Maybe(3, "TrivialAugment")) data = data.TrivialAugment("data");
  return data;
}

Dataset MelFeatures(Drawing& drawing, Dataset data) {
  data = data.LogMel(
      "data", {.preset = drawing.OneOf(
                   {MelPreset::kWhisper, MelPreset::kKaldi, MelPreset::kPlain}),
               .bands = 20});
  if (!drawing.Maybe(2, "SpecAugment")) return data;
  return data.SpecAugment("data", {.time_mask_param = 3, .freq_mask_param = 5});
}

}  // namespace

void WriteMediaFiles(const std::string& folder) {
  WriteManifests(folder, "image",
                 {"jpeg", "png", "webp", "gif", "bmp", "tiff", "avif"});
  WriteManifests(folder, "sound", {"wav", "mp3", "flac", "ogg", "aiff"});
}

Dataset DrawImagePipeline(Drawing& drawing) {
  const bool clips = drawing.Maybe(6, "clips");
  Dataset data = DrawManifest(drawing, "image", clips).DecodeImage("data");
  if (drawing.Maybe(4, "second view"))
    data = data.RandomResizedCrop("data", {8, 8}, {.seed = 1, .to = "view"});
  data = Augmented(drawing, Cropped(drawing, data));
  const bool mixed = !clips && drawing.Maybe(3, "Mixup");
  data = MaybeSkipErrors(drawing, data);
  if (mixed || drawing.Maybe(2, "Normalize"))
    data = data.Normalize("data", {0.5}, {0.25}, {.layout = ImageLayout::kCHW});
  if (drawing.Maybe(3, "RandomErase"))
    data = data.RandomErase("data", {.noise = drawing.OneIn(2)});
  data = data.Batch(2 + drawing.Below(4));
  if (!mixed) return data;
  return data.Mixup("data", "label",
                    {.num_classes = kLabels, .alpha = 1, .cutmix_alpha = 1});
}

Dataset DrawSoundPipeline(Drawing& drawing) {
  Dataset data = DrawManifest(drawing, "sound", false);
  DecodeAudioOptions options = {.resample = 16'000, .mono = true};
  if (drawing.Maybe(2, "span")) {
    options.offset = 0.02;
    options.duration = "seconds";
  }
  data = data.DecodeAudio("data", options);
  if (drawing.Maybe(2, "LogMel")) data = MelFeatures(drawing, data);
  data = MaybeSkipErrors(drawing, data);
  const BatchOptions batch = {.lengths = {{"data", "length"}}};
  if (drawing.Maybe(3, "Bucket by seconds"))
    return data.Bucket({"seconds"}, std::vector{0.07}, {4, 2},
                       {.batch = batch});
  if (drawing.Maybe(2, "BatchByLength by seconds"))
    return data.BatchByLength({"seconds"}, 0.3, {.window = 9, .batch = batch});
  return data.Batch(2 + drawing.Below(4), batch);
}

}  // namespace pipeline::testing
