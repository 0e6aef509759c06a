#include <array>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/media/media.h"
#include "src/stages/audio/clip_decoder.h"
#include "src/stages/common/result_field.h"

namespace pipeline {
namespace internal {
namespace {

std::string DescribeAudioOption(const char* name,
                                std::optional<int64_t> value) {
  if (!value) return "";
  if (value == kAny) return fmt::format(", {}=any", name);
  return fmt::format(", {}={}", name, CheckPositive(name, *value));
}

// What the options say of every result.
AudioRole RoleOfClips(const DecodeAudioOptions& options) {
  return {options.resample ? options.resample : options.rate,
          options.mono ? 1 : options.channels};
}

class DecodeAudioTransform final : public Transform {
 public:
  static constexpr const char* kType = "DecodeAudio";

  struct Arguments {
    std::string field;
    DecodeAudioOptions options;

    void Visit(auto& arg) {
      arg("field", field);
      arg("rate", options.rate);
      arg("channels", options.channels);
      arg("max_samples", options.max_samples);
      arg("resample", options.resample);
      arg("mono", options.mono);
      arg("offset", options.offset);
      arg("duration", options.duration);
      arg("end", options.end);
      arg("to", options.to);
    }
  };

  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const Arguments& args) {
    const DecodeAudioOptions& options = args.options;
    return Quote(args.field) + DescribeAudioOption("rate", options.rate) +
           DescribeAudioOption("channels", options.channels) +
           DescribeAudioOption("resample", options.resample) +
           (options.mono ? ", mono" : "") + SpanFinder::Describe(options) +
           (options.to.empty() ? "" : ", to=" + Quote(options.to));
  }

  static void Declare(const Arguments& args, Declaration& op) {
    RequireCodecs();
    CheckPositive("max_samples", args.options.max_samples);
    if (const int64_t rate = args.options.resample.value_or(1);
        rate < 1 || rate > INT32_MAX)
      FailArgument("resample is {}, but must be from 1 to {}.", rate,
                   INT32_MAX);
    const AudioRole role = RoleOfClips(args.options);
    op.roles[ResultName(args)] = {.length_axis = 0, .audio = role};
    op.costly = true;
    if (!role.rate || !role.channels)
      op.infers = Declaration::Infers::kSettings;
    op.field = args.field;
    op.reads_parts =
        ResultName(args) == args.field &&
        (args.options.offset || args.options.duration || args.options.end);
    op.upgrade.options = {"rate", "channels"};
  }

  DecodeAudioTransform(const Arguments& args, TransformSetup& setup)
      : index_(EncodedFieldIndex(setup.fields, args.field)),
        options_(args.options),
        role_(RoleOfClips(options_)),
        spans_(options_, setup.fields),
        result_(PlaceResult(
            setup.fields, index_,
            {ResultName(args), DType::kFloat32,
             options_.mono ? Shape{-1}
                           : Shape{-1, options_.channels.value_or(-1)}})) {
    if (setup.first_record) first_ = Open(*setup.first_record)->format();
  }

  void Apply(Block& block, TransformContext& context) const override {
    auto& decoder = context.WorkerState<ClipDecoder>(options_);
    ColumnBuilder column(fields()[result_], block.rows());
    context.ForEachRow(block, [&](size_t row) {
      LazyBytes file(block.view(index_), row);
      AudioFormat format;
      const auto decode = [&] {
        const std::unique_ptr<AudioReader> reader = Open(file.bytes(), &file);
        format = reader->format();
        return decoder.Decode(
            *reader,
            spans_.Find(block, row, options_.resample.value_or(format.rate)),
            context.pool());
      };
      Samples clip;
      try {
        clip = decode();
      } catch (const Error& error) {
        if (error.code() != Code::kDataLoss || file.is_whole()) throw;
        file.LoadAll();
        clip = decode();
      }
      if (!role_.rate)
        CheckLikeFirst("rate", format.rate, first_.rate, "resample=");
      if (!role_.channels)
        CheckLikeFirst("channels", format.channels, first_.channels,
                       "mono=True");
      const std::array shape = {clip.frames, format.channels};
      column.Adopt(row, clip.floats.data,
                   std::span(shape).first(options_.mono ? 1 : 2),
                   clip.floats.owner);
    });
    SetResult(block, result_, column.Finish());
  }

 private:
  std::unique_ptr<AudioReader> Open(std::string_view bytes,
                                    LazyBytes* lazy = nullptr) const {
    std::unique_ptr<AudioReader> reader = OpenAudio(bytes, lazy);
    const AudioFormat& format = reader->format();
    if (const int64_t rate = options_.rate.value_or(kAny);
        rate != kAny && rate != format.rate) {
      FailArgument(
          "The audio has a rate of {} Hz, but rate is {}. To convert it, give "
          "resample= in place of rate=.",
          format.rate, rate);
    }
    if (const int64_t channels = options_.channels.value_or(kAny);
        channels != kAny && channels != format.channels) {
      FailArgument("The audio's number of channels is {}, but channels is {}.",
                   format.channels, channels);
    }
    return reader;
  }

  // Not damage: the first clip may be the odd one.
  static void CheckLikeFirst(const char* name, int64_t value, int64_t first,
                             const char* converter) {
    if (value == first) return;
    Fail(Code::kFailedPrecondition,
         "This clip has {0}={1}, but the first one had {0}={2}. Give {3} to "
         "make them alike, {0}= to say which is right, or {0}='any' if a later "
         "function sees to it.",
         name, value, first, converter);
  }

  size_t index_;
  DecodeAudioOptions options_;
  AudioRole role_;
  SpanFinder spans_;
  size_t result_;
  AudioFormat first_{};  // It stands in for what the role leaves out.
};

const Factory kDecodeAudioFactory("decode_audio",
                                  TransformFromCall<DecodeAudioTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeAudio(const std::string& field,
                             const DecodeAudioOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::DecodeAudioTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
