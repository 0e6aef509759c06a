// A Loader's trace, for Perfetto and as a web page. Both are ASCII.

#ifndef PIPELINE_REPORT_REPORT_H_
#define PIPELINE_REPORT_REPORT_H_

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/stats.h"
#include "src/metrics/trace_log.h"

namespace pipeline::internal {

inline std::string_view RoleName(ThreadRole role) {
  static constexpr std::array kNames = {"training loop", "driver", "worker",
                                        "callback or I/O"};
  return kNames.at(static_cast<size_t>(role));
}

// In the Trace Event Format.
std::string TraceJson(const LoaderStats& stats, const Trace& trace);
std::string ReportHtml(const LoaderStats& stats,
                       const std::optional<Trace>& trace);

}  // namespace pipeline::internal

#endif  // PIPELINE_REPORT_REPORT_H_
