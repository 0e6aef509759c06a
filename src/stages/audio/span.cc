#include "src/stages/audio/span.h"

#include <algorithm>
#include <cmath>

#include "src/base/fail.h"
#include "src/text/number_text.h"

namespace pipeline::internal {
namespace {

// Manifests round their times, and decoders of MP3 differ in their padding.
constexpr double kMaxOvershootSeconds = 0.5;

int64_t FramesOfSeconds(double seconds, int64_t rate) {
  constexpr double kLongerThanAnyFile = 1e9;
  return std::llround(std::min(seconds, kLongerThanAnyFile) * rate);
}

void CheckSpanTimes(double offset, std::optional<double> extent, bool is_end) {
  if (!(offset >= 0))
    FailArgument("offset is {}, but must be at least 0.", offset);
  if (!extent || *extent > (is_end ? offset : 0)) return;
  FailArgument("{} is {}, but must be more than {}.",
               is_end ? "end" : "duration", *extent, is_end ? offset : 0);
}

std::optional<double> ConstantSeconds(const std::optional<Seconds>& time) {
  if (!time || !std::holds_alternative<double>(*time)) return std::nullopt;
  return std::get<double>(*time);
}

std::string DescribeSeconds(const char* name,
                            const std::optional<Seconds>& time) {
  if (!time) return "";
  if (const std::optional<double> seconds = ConstantSeconds(time))
    return fmt::format(", {}={}", name, *seconds);
  return fmt::format(", {}={}", name, Quote(std::get<std::string>(*time)));
}

}  // namespace

int64_t AudioSpan::FramesWithin(int64_t length, int64_t rate) const {
  const auto seconds = [rate](int64_t frames) {
    return static_cast<double>(frames) / rate;
  };
  if (begin > 0 && begin >= length) {
    FailArgument("The span begins at {:.3f} s, but the audio ends at {:.3f} s.",
                 seconds(begin), seconds(length));
  }
  const int64_t last = end.value_or(length);
  if (end_is_claimed && seconds(last - length) > kMaxOvershootSeconds) {
    FailArgument(
        "The span ends at {:.3f} s, but the audio ends at {:.3f} s. Times are "
        "in seconds.",
        seconds(last), seconds(length));
  }
  return std::min(last, length) - begin;
}

std::string SpanFinder::Describe(const DecodeAudioOptions& options) {
  if (options.duration && options.end)
    FailArgument("Give duration or end, but not both.");
  CheckSpanTimes(ConstantSeconds(options.offset).value_or(0),
                 ConstantSeconds(options.end ? options.end : options.duration),
                 options.end.has_value());
  return DescribeSeconds("offset", options.offset) +
         DescribeSeconds("duration", options.duration) +
         DescribeSeconds("end", options.end);
}

SpanFinder::SpanFinder(const DecodeAudioOptions& options, const Schema& fields)
    : offset_(Resolve(options.offset, fields)),
      extent_(Resolve(options.end ? options.end : options.duration, fields)),
      has_end_(options.end.has_value()) {}

SpanFinder::Time SpanFinder::Resolve(const std::optional<Seconds>& given,
                                     const Schema& fields) {
  if (!given || ConstantSeconds(given)) return {ConstantSeconds(given)};
  const auto& name = std::get<std::string>(*given);
  // JSON Lines gives a key as json if some lines lack it.
  const size_t index = FieldIndex(fields, name);
  if (fields[index].dtype == DType::kJson && fields[index].shape.empty())
    return {.field = index};
  return {.field = NumberFieldIndex(fields, name)};
}

std::optional<double> SpanFinder::Time::Of(const Block& block,
                                           size_t row) const {
  if (!field) return constant;
  // A table's missing value is NaN.
  const ColumnView column = block.view(*field);
  double seconds = NAN;
  if (column.field().dtype != DType::kJson) {
    seconds = NumberOfRow(column, row);
  } else if (const std::string_view json = column.bytes(row);
             json != "null" && !ParseNumber(json, seconds)) {
    FailArgument(
        "The field {} is {}, but must be a number of seconds, or null.",
        Quote(column.field().name), Quote(json.substr(0, 40)));
  }
  return std::isnan(seconds) ? std::nullopt : std::optional(seconds);
}

AudioSpan SpanFinder::Find(const Block& block, size_t row, int64_t rate) const {
  const double offset = offset_.Of(block, row).value_or(0);
  std::optional<double> extent = extent_.Of(block, row);
  if (extent == -1) extent.reset();  // As in Kaldi's segments.
  CheckSpanTimes(offset, extent, has_end_);
  AudioSpan span = {FramesOfSeconds(offset, rate)};
  if (!extent) return span;
  span.end = FramesOfSeconds(*extent, rate) + (has_end_ ? 0 : span.begin);
  span.end_is_claimed = extent_.field.has_value();
  return span;
}

size_t NumberFieldIndex(const Schema& fields, const std::string& name) {
  const size_t index = FieldIndex(fields, name);
  if (IsScalarNumber(fields[index])) return index;
  FailArgument(
      "The field {} must be one number. Give it a feature in its source.",
      FieldString(fields[index]));
}

}  // namespace pipeline::internal
