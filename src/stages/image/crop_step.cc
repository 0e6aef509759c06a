#include "src/stages/image/crop_step.h"

#include <algorithm>
#include <cstring>

namespace pipeline::internal {
namespace {

using Places = std::span<const int64_t>;

// The place within a side that padding copies, or -1 for the fill.
int64_t PaddedFrom(int64_t place, int64_t side, PaddingMode mode) {
  if (place >= 0 && place < side) return place;
  if (mode == PaddingMode::kConstant) return -1;
  if (mode == PaddingMode::kEdge) return place < 0 ? 0 : side - 1;
  if (mode == PaddingMode::kReflect) return Reflect(place, side);
  const int64_t phase = (place < 0 ? -place - 1 : place) % (2 * side);
  return phase < side ? phase : 2 * side - 1 - phase;
}

// Where a centre falls between two pixels, rounding decides. Adding up the
// steps rounds as Pillow does.
std::vector<int64_t> NearestPlaces(Interval from, int64_t to, int64_t side,
                                   PaddingMode mode) {
  std::vector<int64_t> places(to);
  const double step = static_cast<double>(from.size) / static_cast<double>(to);
  double centre = step / 2;
  for (int64_t& place : places) {
    const int64_t offset =
        std::min(static_cast<int64_t>(centre), from.size - 1);
    place = PaddedFrom(from.begin + offset, side, mode);
    centre += step;
  }
  return places;
}

Places PartOf(Places places, Interval part) {
  return places.subspan(part.begin, part.size);
}

// What covers all that are not -1, or else any one place.
Interval Covering(Places places) {
  int64_t first = INT64_MAX;
  int64_t last = 0;
  for (const int64_t place : places) {
    if (place >= 0) first = std::min(first, place);
    last = std::max(last, place);
  }
  first = std::min(first, last);
  return {first, last - first + 1};
}

// The longest run of places that are consecutive in the image too.
Interval LongestRun(Places places) {
  Interval longest;
  Interval run;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] < 0) continue;
    const bool goes_on =
        run.size > 0 && run.end() == i && places[i] == places[i - 1] + 1;
    run = goes_on ? Interval{run.begin, run.size + 1} : Interval{i, 1};
    if (run.size > longest.size) longest = run;
  }
  return longest;
}

// `row` starts at the column `first`.
template <size_t kBytes>
void GatherColumns(const uint8_t* row, int64_t first, Places columns,
                   const uint8_t* fill, size_t bytes, uint8_t* out) {
  if (kBytes > 0) bytes = kBytes;
  for (const int64_t column : columns) {
    std::memcpy(out, column < 0 ? fill : row + (column - first) * bytes, bytes);
    out += bytes;
  }
}

// `in` has the pixels of `held`.
Pixels GatherPixels(const Pixels& in, const Region& held, Places rows,
                    Places columns, const uint8_t* fill, BufferPool& pool) {
  const size_t bytes = in.channels;
  Pixels made =
      Pixels::Allocate({std::ssize(rows), std::ssize(columns)}, bytes, pool);
  const auto gather = bytes == 1   ? GatherColumns<1>
                      : bytes == 3 ? GatherColumns<3>
                                   : GatherColumns<0>;
  const Interval run = LongestRun(columns);
  const int64_t first = held.columns.begin;
  for (int64_t y = 0; y < made.size.height; ++y) {
    uint8_t* out = made.row(y);
    if (y > 0 && rows[y] == rows[y - 1]) {
      std::memcpy(out, made.row(y - 1), made.row_bytes());
    } else if (rows[y] < 0) {
      for (size_t at = 0; at < made.row_bytes(); at += bytes)
        std::memcpy(out + at, fill, bytes);
    } else {
      const uint8_t* row = in.row(rows[y] - held.rows.begin);
      gather(row, first, columns.first(run.begin), fill, bytes, out);
      if (run.size > 0) {
        std::memcpy(out + run.begin * bytes,
                    row + (columns[run.begin] - first) * bytes,
                    run.size * bytes);
      }
      gather(row, first, columns.subspan(run.end()), fill, bytes,
             out + run.end() * bytes);
    }
  }
  return made;
}

bool LiesWithin(Interval interval, int64_t side) {
  return interval.begin >= 0 && interval.end() <= side;
}

}  // namespace

std::optional<Filter> FilterOf(Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest) return std::nullopt;
  return interpolation == Interpolation::kBicubic ? Filter::kCubic
                                                  : Filter::kTriangle;
}

CropStep::CropStep(const ResizedCrop& crop)
    : ImageStep(crop.size), crop_(crop) {
  const bool resizes = crop.size != crop.region.size();
  if (resizes) filter_ = FilterOf(crop.interpolation);
  const bool pads = !LiesWithin(crop.region.rows, crop.image.height) ||
                    !LiesWithin(crop.region.columns, crop.image.width);
  if (pads || (resizes && !filter_)) sources_ = FindSources();
}

CropStep::Sources CropStep::FindSources() const {
  return {NearestPlaces(crop_.region.rows, crop_.size.height,
                        crop_.image.height, crop_.padding_mode),
          NearestPlaces(crop_.region.columns, crop_.size.width,
                        crop_.image.width, crop_.padding_mode)};
}

Region CropStep::Needs(const Region& wanted) const {
  if (sources_) {
    return {Covering(PartOf(sources_->rows, wanted.rows)),
            Covering(PartOf(sources_->columns, wanted.columns))};
  }
  const auto [rows, columns] = crop_.region;
  Region needed = wanted;
  if (filter_) {
    needed = {
        Taps::Support(*filter_, rows.size, size().height, wanted.rows),
        Taps::Support(*filter_, columns.size, size().width, wanted.columns)};
  }
  needed.rows.begin += rows.begin;
  needed.columns.begin += columns.begin;
  return needed;
}

Pixels CropStep::Make(const Pixels& needed, const Region& wanted,
                      BufferPool& pool) const {
  if (sources_) {
    const std::vector<uint8_t> fill = FillPixel(crop_.fill, needed.channels);
    return GatherPixels(
        needed, Needs(wanted), PartOf(sources_->rows, wanted.rows),
        PartOf(sources_->columns, wanted.columns), fill.data(), pool);
  }
  if (!filter_) return needed;
  const auto [rows, columns] = crop_.region;
  // The order of Pillow 13. It also keeps a tall sliver from being widened
  // first, which could take any amount of memory.
  const bool rows_first =
      rows.size - size().height >
      std::max<int64_t>(2 * (columns.size - size().width), 0);
  Pixels made = Pixels::Allocate(wanted.size(), needed.channels, pool);
  ResizePixels({needed.data, needed.stride, needed.channels,
                Taps(*filter_, rows.size, size().height, wanted.rows),
                Taps(*filter_, columns.size, size().width, wanted.columns),
                made.data, filter_ == Filter::kCubic && !rows_first},
               pool);
  return made;
}

Pixels CropStep::MoveMask(const Pixels& mask, const uint8_t* fill,
                          BufferPool& pool) const {
  if (!sources_ && !filter_) return mask.Part(crop_.region);
  const Sources sources = sources_ ? *sources_ : FindSources();
  return GatherPixels(mask, Region::All(mask.size), sources.rows,
                      sources.columns, fill, pool);
}

void CropStep::MoveBox(Box& box) const {
  for (size_t i = 0; i < box.size(); ++i) {
    const Interval from = i % 2 == 0 ? crop_.region.columns : crop_.region.rows;
    const auto to =
        static_cast<double>(i % 2 == 0 ? size().width : size().height);
    const double moved = (box[i] - static_cast<double>(from.begin)) * to /
                         static_cast<double>(from.size);
    box[i] = static_cast<float>(crop_.clips_boxes ? std::clamp(moved, 0.0, to)
                                                  : moved);
  }
}

}  // namespace pipeline::internal
