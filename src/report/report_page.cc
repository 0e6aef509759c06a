// The report: one page that has no script and fetches nothing.

#include <algorithm>

#include "src/base/fail.h"
#include "src/report/report.h"
#include "src/report/report_charts.h"
#include "src/report/stats_text.h"

namespace pipeline::internal {
namespace {

constexpr std::string_view kReportHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>infeed report</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1d2530; --faint: #5f6b7a;
  --line: #d5dbe2; --track: #f0f2f5; --bad: #d1453b; --good: #3aa675; }
@media (prefers-color-scheme: dark) { :root { --page: #14181e; --ink: #e3e8ee; --faint: #98a3b1;
  --line: #39424e; --track: #20262f; } }
body { max-width: 1024px; margin: 24px auto; padding: 0 24px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, "Liberation Sans", sans-serif; }
h1 { font-size: 20px; margin: 0 0 12px; }
h2 { font-size: 15px; margin: 22px 0 8px; }
p { margin: 6px 0; overflow-wrap: anywhere; }
.note, figcaption, dt, th { color: var(--faint); font-size: 12px; font-weight: normal; }
.verdict { padding: 10px 14px; background: var(--track); border-left: 4px solid var(--good); }
.verdict.bound { border-color: var(--bad); }
dl { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 8px 24px; margin: 14px 0; }
dd { margin: 0; font-size: 18px; font-weight: 600; }
.wide { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 0 3px 14px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid var(--line); }
tr > :nth-child(-n+2), tr > :last-child { text-align: left; }
tr > :first-child { padding-left: 0; }
tr > :last-child { width: 22%; }
i { display: inline-block; width: 10px; height: 10px; }
td:first-child i { margin-right: 7px; }
svg { display: block; width: 100%; }
svg text { fill: var(--faint); font-size: 12px; }
svg .name { fill: var(--ink); font-size: 13px; font-weight: 600; }
.node { fill: var(--page); stroke: var(--line); stroke-width: 1.5; }
.culprit { stroke: var(--bad); stroke-width: 2.5; }
.edge { fill: none; stroke: var(--faint); }
.track { fill: var(--track); }
.lengths { display: grid; grid-template-columns: repeat(auto-fill, minmax(380px, 1fr)); gap: 12px 32px; }
figure { margin: 0; overflow-wrap: anywhere; }
</style></head><body>
<h1>infeed report</h1>
)";

std::string NoteHtml(std::string_view text) {
  return fmt::format("<p class=\"note\">{}</p>\n", EscapeHtml(text));
}

std::string TotalsHtml(const LoaderStats& stats) {
  std::string html;
  const auto add = [&html](std::string_view name, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  add("handed out", Grouped(stats.elements));
  add("loop time", SecondsText(stats.loop_seconds));
  add("loop waited", PercentText(stats.wait_share()));
  add("records read", Grouped(stats.records_read));
  if (stats.records_dropped > 0) add("dropped", Grouped(stats.records_dropped));
  add("bytes read", BytesText(stats.bytes_read));
  add("files completed", Grouped(stats.files_completed));
  add(fmt::format("CPU, threads={}", stats.threads),
      SecondsText(stats.cpu_seconds));
  add("driver&#39;s share", PercentText(stats.driver_share()));
  if (stats.padding_share) add("padding", PercentText(*stats.padding_share));
  return "<dl>" + html + "</dl>\n";
}

std::string TableHtml(const LoaderStats& stats) {
  const std::vector<std::vector<std::string>> rows = StatsCells(stats);
  double longest = 0;
  for (const OpStats& op : stats.ops) {
    longest = std::max(longest,
                       op.cpu_seconds + op.blocked_seconds + op.lock_seconds);
  }
  std::string html = "<div class=\"wide\"><table><tr>";
  for (const std::string& cell : rows[0]) html += "<th>" + cell + "</th>";
  html += "<th>CPU, then blocked and lock (pale)</th></tr>\n";
  std::string notes;
  for (size_t i = 0; i < stats.ops.size(); ++i) {
    const OpStats& op = stats.ops[i];
    const std::string_view color = ColorOfOp(static_cast<int64_t>(i));
    html += fmt::format(R"(<tr><td><i style="background:{}"></i>)", color);
    for (const std::string& cell : rows[i + 1])
      html += EscapeHtml(cell) + "</td><td>";
    html += fmt::format(
        R"(<i style="background:{0};width:{1:.1f}%"></i>)"
        R"(<i style="background:{0}55;width:{2:.1f}%"></i></td></tr>)"
        "\n",
        color, 99 * Fraction(op.cpu_seconds, longest),
        99 * Fraction(op.blocked_seconds + op.lock_seconds, longest));
    if (!op.data.empty())
      notes += fmt::format("{} reads from {}. ", op.name, op.data);
  }
  for (const std::string& note : TableNotes(stats)) notes += note + " ";
  return html + "</table></div>\n" + (notes.empty() ? "" : NoteHtml(notes));
}

std::string TimelineHtml(const LoaderStats& stats, const Trace& trace) {
  constexpr size_t kCloseUpEvents = 400;
  if (trace.events.empty()) return NoteHtml("Nothing has run yet.");
  int64_t begin = INT64_MAX;
  int64_t end = 0;
  for (const TraceEvent& event : trace.events) {
    // If events were dropped, a long span may begin in the period that is
    // missing.
    begin = std::min(begin, trace.dropped > 0 ? event.end : event.start);
    end = std::max(end, event.end);
  }
  std::string html = TimelineSvg(stats, trace, begin, begin, end);
  if (trace.events.size() > 4 * kCloseUpEvents) {
    const size_t middle = trace.events.size() / 2;
    html += NoteHtml("A close-up of the middle:") +
            TimelineSvg(stats, trace, begin, trace.events[middle].end,
                        trace.events[middle + kCloseUpEvents].end);
  }
  return html +
         NoteHtml(fmt::format(
             "Red is the loop waiting for input. Other colours are the ops "
             "above, at work or blocked. Where threads are many, they share "
             "lanes.{}",
             trace.dropped > 0
                 ? fmt::format(" The {} oldest spans were dropped.",
                               Grouped(trace.dropped))
                 : ""));
}

std::string LengthsHtml(const LoaderStats& stats, const Trace& trace) {
  if (trace.lengths.empty())
    return NoteHtml("No field of variable size was batched or packed.");
  std::string html;
  for (const auto& [key, lengths] : trace.lengths) {
    const auto& [op, field] = key;
    html += fmt::format(
        "<figure><figcaption>{}</figcaption>{}</figure>\n",
        EscapeHtml(fmt::format("{} into {}: {} records, with a mean of {:.1f}",
                               Quote(field), stats.ops[op].name,
                               Grouped(lengths.count()), lengths.mean())),
        HistogramSvg(lengths, op));
  }
  return "<div class=\"lengths\">" + html + "</div>\n";
}

}  // namespace

std::string ReportHtml(const LoaderStats& stats,
                       const std::optional<Trace>& trace) {
  const Verdict verdict = stats.verdict();
  std::string html(kReportHead);
  html += fmt::format("<p class=\"verdict{}\">{}</p>\n",
                      verdict.input_bound() ? " bound" : "",
                      EscapeHtml(verdict.text));
  html += TotalsHtml(stats);
  html += fmt::format(
      "<h2>Graph</h2><div class=\"wide\">{}</div>\n<h2>Time per op</h2>{}",
      GraphSvg(stats, verdict.op), TableHtml(stats));
  if (trace) {
    html +=
        fmt::format("<h2>Timeline</h2>{}<h2>Lengths</h2>{}",
                    TimelineHtml(stats, *trace), LengthsHtml(stats, *trace));
  } else {
    html += NoteHtml(
        "For a timeline and histograms of lengths, make the Loader with the "
        "option `trace` set.");
  }
  return html + "</body></html>\n";
}

}  // namespace pipeline::internal
