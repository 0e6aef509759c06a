// Wording the figures of LoaderStats, for the table, verdict and report.

#ifndef PIPELINE_REPORT_STATS_TEXT_H_
#define PIPELINE_REPORT_STATS_TEXT_H_

#include <string>
#include <vector>

#include "pipeline/printable.h"
#include "pipeline/stats.h"
#include "src/base/wording.h"

namespace pipeline::internal {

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
