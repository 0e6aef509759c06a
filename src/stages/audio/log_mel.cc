#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/audio/mel_settings.h"
#include "src/stages/common/length_axis.h"
#include "src/stages/common/result_field.h"

namespace pipeline {
namespace internal {

template <>
inline constexpr std::array kChoices<MelPreset> = {"whisper", "kaldi", "plain"};
template <>
inline constexpr std::array kChoices<MelWindow> = {"hann", "hamming", "povey"};
template <>
inline constexpr std::array kChoices<MelScale> = {"htk", "slaney", "kaldi"};
template <>
inline constexpr std::array kChoices<MelTooLong> = {"error", "truncate"};

namespace {

class LogMelTransform final : public Transform {
 public:
  static constexpr const char* kType = "LogMel";

  struct Arguments {
    std::string field;
    LogMelOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("preset", options.preset);
      arg("to", options.to);
      arg("rate", options.rate);
      arg("bands", options.bands);
      arg("pad_to", options.pad_to);
      arg("too_long", options.too_long,
          options.pad_to ? Shown::kByName : Shown::kNever);
      arg("transpose", options.transpose);
      arg("length", options.length);
      arg("n_fft", options.n_fft);
      arg("win_length", options.win_length);
      arg("hop_length", options.hop_length);
      arg("window", options.window);
      arg("center", options.center, Shown::kNever);
      arg("f_min", options.f_min);
      arg("f_max", options.f_max);
      arg("mel_scale", options.mel_scale);
      arg("equal_area", options.equal_area, Shown::kNever);
      arg("power", options.power);
      arg("preemphasis", options.preemphasis);
      arg("scale", options.scale);
      arg("floor", options.floor);
    }
  };

  // A flag that overrides the preset's must show when it is false, too.
  static std::string Describe(const Arguments& args) {
    const auto flag = [](const char* name, std::optional<bool> value) {
      return value ? fmt::format(", {}={}", name, *value) : "";
    };
    return DescribeArguments(args) + flag("center", args.options.center) +
           flag("equal_area", args.options.equal_area);
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const LogMelOptions& options = args.options;
    const Role& role = op.roles.Of(args.field);
    if (role.length_axis == kAxisMustBeGiven)
      FailArgument(
          "This works on single clips, so it must come before batching.");
    // A field that is missing or undecoded is the first thing to mend.
    if (const SchemaPtr& fields = op.input.schema())
      SamplesIndex(*fields, args.field);
    SettleMelOptions(options, args.field, role.audio);
    if (const int64_t frames = options.pad_to.value_or(1);
        frames < 1 || frames > INT32_MAX)
      FailArgument("pad_to is {}, but must be from 1 to {}.", frames,
                   INT32_MAX);
    if (!options.pad_to && options.too_long != MelTooLong::kError)
      FailArgument("too_long needs pad_to, which says what is too long.");
    op.roles[ResultName(args)] = {
        .length_axis = options.transpose ? 1 : 0,
        .needs_silence = options.preset == MelPreset::kWhisper};
    if (!options.length.empty()) {
      op.roles.Reset(options.length);
      op.scalar_sources[options.length] = std::nullopt;
    }
    op.costly = true;
  }

  LogMelTransform(const Arguments& args, TransformSetup& setup)
      : index_(SamplesIndex(setup.fields, args.field)),
        options_(args.options),
        plan_(SettleMelOptions(options_, args.field,
                               setup.roles.Of(args.field).audio)) {
    const std::array shape = ShapeFor(options_.pad_to.value_or(-1));
    result_ =
        PlaceResult(setup.fields, index_,
                    {ResultName(args), DType::kFloat32, {shape[0], shape[1]}});
    if (!options_.length.empty())
      setup.fields.push_back({options_.length, DType::kInt64, {}});
  }

  void Apply(Block& block, TransformContext& context) const override {
    auto& scratch = context.WorkerState<std::vector<float>>();
    const ColumnView in = block.view(index_);
    ColumnBuilder out(fields()[result_], block.rows());
    std::vector<int64_t> lengths(block.rows());
    context.ForEachRow(block, [&](size_t row) {
      if (in.field().shape.size() == 2)
        CheckOneChannel(in.field().name, in.length(row, 1));
      MelJob job = JobFor(in.data(row), in.length(row));
      const Buffer buffer = context.pool().Allocate(
          job.frames * plan_.settings.bands * sizeof(float));
      job.out = reinterpret_cast<float*>(buffer.data);
      if (!ComputeLogMel(plan_, job, scratch))
        FailArgument("The clip has a sample that is NaN, infinite or huge.");
      out.Adopt(row, buffer.data, ShapeFor(job.frames), buffer.owner);
      lengths[row] = plan_.FrameCount(job.count);
    });
    SetResult(block, result_, out.Finish());
    if (options_.length.empty()) return;
    ColumnBuilder column(fields().back(), block.rows(), &context.pool());
    std::ranges::copy(lengths,
                      reinterpret_cast<int64_t*>(column.AllocateRows()));
    block.columns.push_back(column.Finish());
  }

 private:
  static void CheckOneChannel(const std::string& name, int64_t channels) {
    if (channels == 1) return;
    // Not damage, since skipping could drop every clip.
    Fail(Code::kFailedPrecondition,
         "The field {} has {} channels, but features are of one. Give "
         "decode_audio mono=True.",
         Quote(name), channels);
  }

  static size_t SamplesIndex(const Schema& fields, const std::string& name) {
    const size_t index = FieldIndex(fields, name);
    const Field& field = fields[index];
    if (field.dtype != DType::kFloat32 || field.shape.empty() ||
        field.shape.size() > 2 ||
        (field.shape.size() == 2 && field.shape[1] > 1)) {
      FailArgument(
          "This needs one channel of float32 samples, [frames] or [frames, 1], "
          "but the field is {}. decode_audio gives that with mono=True.",
          FieldString(field));
    }
    return index;
  }

  std::array<int64_t, 2> ShapeFor(int64_t frames) const {
    const int64_t bands = plan_.settings.bands;
    return options_.transpose ? std::array{bands, frames}
                              : std::array{frames, bands};
  }

  MelJob JobFor(const char* samples, int64_t count) const {
    MelJob job = {
        samples, count, count, plan_.FrameCount(count), options_.transpose,
        nullptr};
    if (!options_.pad_to) return job;
    if (job.frames > *options_.pad_to &&
        options_.too_long == MelTooLong::kError) {
      FailArgument(
          "The clip lasts {:.2f} s and has {} frames, but pad_to is {}. Leave "
          "such clips out with filter_length, or give too_long='truncate'.",
          static_cast<double>(count) / plan_.settings.rate, job.frames,
          *options_.pad_to);
    }
    job.frames = *options_.pad_to;
    job.padded_count = plan_.SampleCount(job.frames);
    job.count = std::min(count, job.padded_count);
    return job;
  }

  size_t index_;
  LogMelOptions options_;
  MelPlan plan_;
  size_t result_ = 0;
};

const Factory kLogMelFactory("log_mel", TransformFromCall<LogMelTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::LogMel(const std::string& field, const LogMelOptions& options,
                        const Location& at) const {
  return internal::MakeTransform<internal::LogMelTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
