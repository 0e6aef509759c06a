// Wording the figures of LoaderStats, for the table, verdict and report.

#ifndef PIPELINE_REPORT_STATS_TEXT_H_
#define PIPELINE_REPORT_STATS_TEXT_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/printable.h"
#include "pipeline/stats.h"

namespace pipeline::internal {

inline double ToSeconds(int64_t nanos) {
  return static_cast<double>(nanos) / 1e9;
}
// From 0 to 1, and 0 if there is no whole.
inline double Fraction(double part, double whole) {
  return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
}

// As UTF-8, with control characters escaped and no credentials.
std::string Printable(std::string_view bytes);

std::string PercentText(double share);
std::string SecondsText(double seconds);
std::string BytesText(int64_t bytes);
// "models/train.py:12", or "" if it is not known.
std::string FullPlaceText(const Location& location);
// "train.py:12", likewise.
std::string PlaceText(const Location& location);

// Those that lie in this op's time, or "".
std::string OpsDoneBy(const LoaderStats& stats, const OpStats& op);
// A sentence for each op that has some.
std::vector<std::string> TableNotes(const LoaderStats& stats);

// The table's heading, and then a row per op. An empty cell does not apply.
std::vector<std::vector<std::string>> StatsCells(const LoaderStats& stats);

}  // namespace pipeline::internal

#endif  // PIPELINE_REPORT_STATS_TEXT_H_
