// The report's pictures, as inline SVG.

#ifndef PIPELINE_REPORT_REPORT_CHARTS_H_
#define PIPELINE_REPORT_REPORT_CHARTS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "pipeline/stats.h"
#include "src/metrics/trace_log.h"

namespace pipeline::internal {

// Any bytes, as ASCII that is safe in an element or a quoted attribute.
std::string EscapeHtml(std::string_view bytes);
// For an index of LoaderStats::ops, or -1.
std::string_view ColorOfOp(int64_t op);

// Marks the op named `culprit`.
std::string GraphSvg(const LoaderStats& stats, std::string_view culprit);
// Lanes of threads, for the nanoseconds from `begin` to `end`. Its axis counts
// from `origin`.
std::string TimelineSvg(const LoaderStats& stats, const Trace& trace,
                        int64_t origin, int64_t begin, int64_t end);
std::string HistogramSvg(const LengthHistogram& lengths, int32_t op);

}  // namespace pipeline::internal

#endif  // PIPELINE_REPORT_REPORT_CHARTS_H_
