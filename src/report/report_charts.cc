#include "src/report/report_charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "src/base/fail.h"
#include "src/report/report.h"
#include "src/report/stats_text.h"

namespace pipeline::internal {
namespace {

constexpr int kTimelineColumns = 920;

struct TimelineLane {
  ThreadRole role;
  int64_t end;
  // For each column of pixels: the fraction that each op fills, not counting
  // spans nested inside its own.
  std::vector<std::map<int32_t, double>> columns{kTimelineColumns};
};

// Each thread's events between the two times, from last to first.
std::vector<std::vector<TraceEvent>> EventsByThread(const Trace& trace,
                                                    int64_t begin,
                                                    int64_t end) {
  std::map<std::pair<ThreadRole, int32_t>, std::vector<TraceEvent>> found;
  for (size_t i = trace.events.size(); i-- > 0;) {
    const TraceEvent& event = trace.events[i];
    if (event.end > begin && event.start < end)
      found[{event.role, event.thread}].push_back(event);
  }
  std::vector<std::vector<TraceEvent>> threads;
  threads.reserve(found.size());
  for (auto& [key, events] : found) threads.push_back(std::move(events));
  std::ranges::sort(threads, {}, [](const auto& events) {
    return std::pair(events[0].role, events.back().start);
  });
  return threads;
}

void PaintLane(TimelineLane& lane, const std::vector<TraceEvent>& events,
               int64_t begin, int64_t end) {
  const auto column_of = [&](int64_t time) {
    return kTimelineColumns * Fraction(static_cast<double>(time - begin),
                                       static_cast<double>(end - begin));
  };
  std::vector<const TraceEvent*> open;
  for (const TraceEvent& event : events) {
    while (!open.empty() && open.back()->start > event.start) open.pop_back();
    const double left = column_of(event.start);
    const double right = column_of(event.end);
    for (int x = static_cast<int>(left); x < right; ++x) {
      const double part = std::min(right, x + 1.0) - std::max<double>(left, x);
      lane.columns[x][event.op] += part;
      if (!open.empty()) lane.columns[x][open.back()->op] -= part;
    }
    open.push_back(&event);
  }
  lane.end = std::max(lane.end, events[0].end);
}

// Threads that do not overlap in time, such as the drivers of successive
// passes, share a lane. So do others, once the lanes run out.
std::vector<TimelineLane> LayOutLanes(const Trace& trace, int64_t begin,
                                      int64_t end) {
  std::vector<TimelineLane> lanes;
  std::map<ThreadRole, int> counts;
  for (const std::vector<TraceEvent>& events :
       EventsByThread(trace, begin, end)) {
    const ThreadRole role = events[0].role;
    const int max = role == ThreadRole::kBlocking ? 4 : 16;
    auto lane = std::find_if(lanes.begin(), lanes.end(), [&](const auto& each) {
      return each.role == role && each.end <= events.back().start;
    });
    if (lane == lanes.end()) {
      const int before = counts[role]++;
      lane = before < max ? lanes.insert(lane, {role, 0})
                          : lane - max + before % max;
    }
    PaintLane(*lane, events, begin, end);
  }
  return lanes;
}

// Each column is a stack of its ops, as high as the thread was busy.
std::string LaneSvg(const LoaderStats& stats, const TimelineLane& lane,
                    int left, int bottom, int height) {
  std::map<int32_t, std::string> paths;
  for (int x = 0; x < kTimelineColumns; ++x) {
    double busy = 0;
    int below = 0;
    for (const auto& [op, part] : lane.columns[x]) {
      busy += std::max(part, 0.0);
      const int top =
          static_cast<int>(std::lround(std::min(busy, 1.0) * height));
      if (top > below) {
        paths[op] +=
            fmt::format("M{} {}v{}", left + x, bottom - top, top - below);
      }
      below = top;
    }
  }
  std::string svg;
  for (const auto& [op, path] : paths) {
    const bool loop = lane.role == ThreadRole::kLoop;
    const std::string other = loop ? "waiting for input" : "Loader";
    svg += fmt::format(
        R"(<path d="{}" stroke="{}" stroke-width="1.1"><title>{}</title></path>)",
        path, loop ? "#d1453b" : ColorOfOp(op),
        op < 0 ? other : EscapeHtml(stats.ops[op].name));
  }
  return svg;
}

}  // namespace

std::string EscapeHtml(std::string_view bytes) {
  const std::string text = Printable(bytes);
  std::string escaped;
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    const int ones = std::countl_one(lead);
    uint32_t point = lead & (0x7fU >> ones);
    for (int more = 1; more < ones; ++more)
      point = point << 6 | (text[i++] & 0x3f);
    if (point >= 0x80 || std::string_view("<>&\"'").find(static_cast<char>(
                             point)) != std::string_view::npos) {
      escaped += fmt::format("&#{};", point);
    } else {
      escaped += static_cast<char>(point);
    }
  }
  return escaped;
}

std::string_view ColorOfOp(int64_t op) {
  static constexpr std::array kColors = {
      "#3b7dd8", "#e8a33d", "#3aa675", "#8e6bd0", "#36b3c9",
      "#d9739f", "#a3b33a", "#a9744f", "#5561b5", "#e27c46"};
  return op < 0 ? "#9aa3ad" : kColors[op % kColors.size()];
}

std::string GraphSvg(const LoaderStats& stats, std::string_view culprit) {
  constexpr int kHeight = 58;
  constexpr int kGap = 22;
  constexpr size_t kLongestName = 24;
  size_t longest = 10;
  for (const OpStats& op : stats.ops)
    longest = std::clamp(op.name.size(), longest, kLongestName);
  const int width = static_cast<int>(longest) * 9 + 14;

  std::map<std::string_view, std::pair<int, int>> places;  // Left and top.
  std::set<std::pair<int, int>> taken;
  std::string edges;
  std::string nodes;
  int right = 0;
  int bottom = 0;
  for (size_t i = 0; i < stats.ops.size(); ++i) {
    const OpStats& op = stats.ops[i];
    int x = 2;
    int y = op.inputs.empty() ? 2 : places[op.inputs[0]].second;
    for (const std::string& input : op.inputs)
      x = std::max(x, places[input].first + width + kGap);
    while (!taken.emplace(x, y).second) y += kHeight + kGap / 2;
    places[op.name] = {x, y};
    right = std::max(right, x + width + 2);
    bottom = std::max(bottom, y + kHeight + 2);
    for (const std::string& input : op.inputs) {
      const auto [from_x, from_y] = places[input];
      edges += fmt::format(
          R"(<path class="edge" d="M{} {}H{}C{} {} {} {} {} {}m-5 -4l5 4l-5 4"/>)",
          from_x + width, from_y + kHeight / 2, x - kGap, x - 8,
          from_y + kHeight / 2, x - kGap, y + kHeight / 2, x - 2,
          y + kHeight / 2);
    }
    const double share = Fraction(op.cpu_seconds, stats.cpu_seconds);
    nodes += fmt::format(
        R"svg(<g transform="translate({} {})"><title>{}</title>)svg"
        R"(<rect class="{}" width="{}" height="{}" rx="7"/>)"
        R"(<text class="name" x="9" y="20">{}</text>)"
        R"(<text x="9" y="37">{} of CPU</text>)"
        R"(<rect class="track" x="9" y="45" width="{}" height="5"/>)"
        R"(<rect x="9" y="45" width="{:.1f}" height="5" fill="{}"/></g>)",
        x, y, EscapeHtml(FullPlaceText(op.location)),
        op.name == culprit ? "node culprit" : "node", width, kHeight,
        EscapeHtml(op.name.substr(0, kLongestName)), PercentText(share),
        width - 18, std::max(share * (width - 18), 2.0),
        ColorOfOp(static_cast<int64_t>(i)));
  }
  // It shrinks a little to fit, and then scrolls.
  return fmt::format(
      R"(<svg viewBox="0 0 {0} {1}" style="max-width:{0}px;min-width:{2}px">{3}{4}</svg>)",
      right, bottom, right * 2 / 3, edges, nodes);
}

std::string TimelineSvg(const LoaderStats& stats, const Trace& trace,
                        int64_t origin, int64_t begin, int64_t end) {
  constexpr int kLeft = 104;
  constexpr int kHeight = 20;
  constexpr int kTicks = 4;
  std::string svg;
  int y = 0;
  for (const TimelineLane& lane : LayOutLanes(trace, begin, end)) {
    svg += fmt::format(
        R"(<text y="{}">{}</text><rect class="track" x="{}" y="{}" width="{}" height="{}"/>)",
        y + 14, RoleName(lane.role), kLeft, y, kTimelineColumns, kHeight);
    svg += LaneSvg(stats, lane, kLeft, y + kHeight, kHeight);
    y += kHeight + 3;
  }
  for (int tick = 0; tick <= kTicks; ++tick) {
    const char* inner = tick == kTicks ? "end" : "middle";
    svg += fmt::format(
        R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)",
        kLeft + kTimelineColumns * tick / kTicks, y + 12,
        tick == 0 ? "start" : inner,
        tick == 0 ? SecondsText(ToSeconds(begin - origin))
                  : fmt::format("+{}", SecondsText(ToSeconds((end - begin) /
                                                             kTicks * tick))));
  }
  return fmt::format(R"(<svg viewBox="0 0 {} {}">{}</svg>)",
                     kLeft + kTimelineColumns, y + 17, svg);
}

std::string HistogramSvg(const LengthHistogram& lengths, int32_t op) {
  constexpr int64_t kMaxBars = 48;
  constexpr double kWidth = 480;
  constexpr double kHeight = 80;
  const int64_t span = lengths.max() - lengths.min() + 1;
  const int64_t step = (span + kMaxBars - 1) / kMaxBars;
  std::vector<double> bars((span + step - 1) / step);
  // A bin's records are spread evenly over its lengths.
  for (size_t bin = 0; bin < lengths.bins().size(); ++bin) {
    const int64_t from =
        std::max<int64_t>(LengthHistogram::MinOf(bin) - lengths.min(), 0);
    const int64_t to =
        std::min(LengthHistogram::MinOf(bin + 1) - lengths.min(), span);
    for (int64_t bar = from / step; from < to && bar * step < to; ++bar) {
      const int64_t overlap =
          std::min(to, (bar + 1) * step) - std::max(from, bar * step);
      bars[bar] += static_cast<double>(lengths.bins()[bin]) *
                   static_cast<double>(overlap) /
                   static_cast<double>(to - from);
    }
  }
  const double highest = *std::max_element(bars.begin(), bars.end());
  const double width = kWidth / static_cast<double>(bars.size());
  std::string svg;
  for (size_t i = 0; i < bars.size(); ++i) {
    if (bars[i] <= 0) continue;
    const double height = std::max(kHeight * bars[i] / highest, 1.0);
    const int64_t first = lengths.min() + static_cast<int64_t>(i) * step;
    svg += fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}">)"
        "<title>{} to {}: {}{:.0f}</title></rect>",
        static_cast<double>(i) * width, kHeight - height, width - 1, height,
        first, std::min(first + step - 1, lengths.max()),
        lengths.max() < LengthHistogram::kExactBelow ? "" : "about ", bars[i]);
  }
  return fmt::format(
      R"(<svg viewBox="0 0 {0} {1}"><g fill="{2}">{3}</g><text y="{4}">{5}</text>)"
      R"(<text x="{0}" y="{4}" text-anchor="end">{6}</text></svg>)",
      static_cast<int>(kWidth), static_cast<int>(kHeight) + 18, ColorOfOp(op),
      svg, static_cast<int>(kHeight) + 14, Grouped(lengths.min()),
      Grouped(lengths.max()));
}

}  // namespace pipeline::internal
