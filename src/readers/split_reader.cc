#include "src/readers/split_reader.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/string_reader.h"
#include "src/io/small_files.h"

namespace pipeline::internal {
namespace {

// After Scanner::SkipToCut().
int64_t StartOfPiece(const Scanner& scanner) {
  return scanner.is_open() ? scanner.bookmark().offset : FileSplit::kEnd;
}

// Whether the format takes all of a file as its record. A Scanner deals with
// anything else, and reports errors.
bool IsRecordAsItIs(const Format& format, std::string_view contents) {
  try {
    StringReader in(contents);
    format.SkipHeader(in);
    format.SkipGap(in);
    const std::optional<std::string_view> record = format.Next(in);
    return record && record->data() == contents.data() &&
           record->size() == contents.size();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void SplitPosition::AppendTo(std::vector<int64_t>& numbers) const {
  const Bookmark b = at.value_or(Bookmark{.record = -1, .offset = -1});
  numbers.insert(numbers.end(), {split, b.record, b.offset,
                                 b.frame.stored_offset, b.frame.offset});
}

SplitPosition SplitPosition::From(std::span<const int64_t> numbers,
                                  size_t splits) {
  if (numbers.size() != kNumbers || static_cast<size_t>(numbers[0]) >= splits) {
    FailState("a position is in no file");
  }
  if (numbers[2] == -1) return {numbers[0]};
  const Bookmark at = {numbers[1], numbers[2], {numbers[3], numbers[4]}};
  Bookmark numbered = at;
  if (at.record == Bookmark::kUnknown) numbered.record = 0;
  if (!numbered.IsPossible()) FailState("a position in a file is impossible");
  return {numbers[0], at};
}

StageState SplitCursor::SaveAfter(size_t row) const {
  StageState state;
  positions[row].AppendTo(state.values[kKey]);
  return state;
}

BlockSize BlockSize::Within(const Budget& budget, size_t usual_bytes,
                            size_t count) {
  constexpr size_t kRowBytes =
      sizeof(Address) + sizeof(Cell) + sizeof(SplitPosition);
  return {budget.BlockBytes(usual_bytes, count),
          std::clamp<size_t>(budget.limit() / count / kRowBytes, 32, 8192)};
}

SplitReader::SplitReader(const SourceRun& run, ReadRange range, BlockSize block)
    : run_(run),
      range_(std::move(range)),
      block_(block),
      scanner_(run.source->format(), run.source->options(), run.context->pool(),
               block.bytes) {
  if (run.source->format().IsWholeFile() &&
      std::exchange(range_.after.at, std::nullopt)) {
    next_ = 1;
  }
}

std::pair<int64_t, int64_t> SplitReader::StoredRange(size_t index) const {
  const FileSplit& split = range_.splits[index];
  const int64_t end = run_.source->EndOf(split);
  const std::optional<Bookmark>& at = range_.after.at;
  if (index > 0 || !at) return {split.begin, end};
  // With no frame, the file may be plain or one long frame. That is known only
  // once it is open.
  const bool plain = run_.source->can_cut() && at->frame.offset == 0;
  return {plain                  ? at->offset
          : at->frame.offset > 0 ? at->frame.stored_offset
                                 : end,
          end};
}

int64_t SplitReader::LeftOfOpenSplit() const {
  if (!scanner_.is_open()) return 0;
  return std::max<int64_t>(
      std::min(end_, scanner_.file_size()) - scanner_.stored_offset(), 0);
}

bool SplitReader::StartDownloads(Storage& storage, int64_t max) {
  downloading_.resize(range_.splits.size());
  if (wraps()) max = std::min(max, storage.window()) - LeftOfOpenSplit();
  for (size_t i = next_; i < downloading_.size() && max > 0; ++i) {
    const FileInfo& file = (*run_.source->files())[range_.splits[i].file];
    if (!downloading_[i]) downloading_[i] = storage.StartDownloads(file);
    const auto [begin, end] = StoredRange(i);
    if (downloading_[i] && !downloading_[i]->Prefetch(begin, end, max))
      return false;
    if (wraps()) max -= end - begin;
  }
  return true;
}

int64_t SplitReader::Footprint(const Storage& storage) const {
  int64_t bytes = scanner_.is_open() ? storage.Footprint(LeftOfOpenSplit()) : 0;
  for (size_t i = next_; i < range_.splits.size(); ++i) {
    bytes += storage.Footprint(StoredRange(i).second - range_.splits[i].begin);
  }
  return wraps() ? std::min(bytes, storage.window()) : bytes;
}

Block SplitReader::Read() {
  constexpr size_t kFraming = 32;
  RecordRows rows(run_, expected_rows_);
  auto cursor = std::make_shared<SplitCursor>();
  cursor->positions.reserve(expected_rows_);
  const int64_t bytes_before = scanner_.bytes_read() + probed_bytes_;

  const size_t small_files = ReadSmallFiles(rows, *cursor);
  size_t passed = small_files;
  size_t largest = 0;
  for (size_t records = rows.rows() + 1;
       !exhausted() && records <= block_.records && passed < 2 * block_.bytes;
       ++records) {
    const size_t bytes = ReadRecord(rows, *cursor);
    passed += bytes;
    // Stop before the next refill, so that a block is checked while the buffer
    // is in this core's cache, and pins no second one. A large record has a
    // buffer of its own anyway.
    largest = std::max(largest, bytes);
    if (scanner_.is_open() && passed < records * BufferedReader::kLargeRecord &&
        !rows.has_unread() && scanner_.buffered() < largest + kFraming &&
        passed + records * kFraming >= block_.bytes / 2) {
      break;
    }
  }

  expected_rows_ = rows.rows() + rows.rows() / 8;
  Block block = std::move(rows).Finish(scanner_.bytes_read() + probed_bytes_ -
                                           bytes_before +
                                           static_cast<int64_t>(small_files),
                                       passed);
  block.cursor = std::move(cursor);
  return block;
}

size_t SplitReader::ReadSmallFiles(RecordRows& rows, SplitCursor& cursor) {
  const SourceOp& source = *run_.source;
  const Format& format = source.format();
  if (!format.IsWholeFile() || source.has_urls() || format.IsText() ||
      !format.AllowsAnyBytes() ||
      source.options().compression != Compression::kNone)
    return 0;
  const auto file_at = [&](size_t index) -> const FileInfo& {
    return (*source.files())[range_.splits[index].file];
  };
  size_t end = next_;
  size_t bytes = 0;
  for (; end < range_.splits.size() && end - next_ < block_.records; ++end) {
    // Files in /proc claim to be empty.
    const int64_t size = file_at(end).size;
    if (size == 0 || size > source.options().source.max_record_bytes ||
        bytes + size > 2 * block_.bytes)
      break;
    bytes += size;
  }
  if (end == next_) return 0;

  const Buffer buffer = run_.context->pool().Allocate(bytes);
  SmallFiles files(source.folder());
  size_t done = 0;
  for (; next_ < end; ++next_) {
    const FileInfo& file = file_at(next_);
    const std::string_view following =
        next_ + 1 < end ? file_at(next_ + 1).name : std::string_view();
    if (!files.Read(file, following, buffer.data + done)) break;
    const std::string_view contents(buffer.data + done, file.size);
    if (!IsRecordAsItIs(format, contents)) break;
    rows.Add(range_.splits[next_].file, {}, contents, buffer);
    cursor.positions.push_back(
        {range_.after.split + static_cast<int64_t>(next_), Bookmark()});
    done += contents.size();
  }
  run_.context->counters().files_completed += std::ssize(cursor.positions);
  return done;
}

void SplitReader::OpenNext() {
  const std::unique_ptr<RemoteFile> download =
      next_ < downloading_.size() ? std::move(downloading_[next_]) : nullptr;
  ++next_;
  const std::optional<Bookmark> after =
      std::exchange(range_.after.at, std::nullopt);
  const bool from_cut = !after && split().begin > 0;
  // A piece that was entered in the middle ends where it began.
  end_is_exact_ =
      entry_ && entry_->file == split().file && entry_->cut == split().end;
  end_ = entry_ && end_is_exact_ ? entry_->start : split().end;
  after_damage_ = false;
  cached_ = true;
  outcome_ = Outcome::kFileEnded;
  scanner_.set_horizon(from_cut ? 0 : end_);
  try {
    run_.OpenFile(scanner_, split().file, after.value_or(Bookmark{}));
  } catch (const Error&) {
    // The file's first piece reports it, or did so before the state was saved.
    if (!(from_cut || (after && after->offset == 0 && run_.skips_errors)) ||
        !HandlingDamage())
      throw;
    scanner_.Close();
    return;
  }
  compressed_ = scanner_.compressed();
  if (compressed_) end_ = FileSplit::kEnd;
  scanner_.set_horizon(end_);
  if (!from_cut || !compressed_) {
    // Its last record, and the search for the next one's start, go past its
    // end.
    constexpr int64_t kMaxPastEnd = int64_t{512} << 10;
    const int64_t past = std::min((end_ - split().begin) / 4, kMaxPastEnd);
    scanner_.Prefetch(split().begin,
                      std::min(end_, FileSplit::kEnd - past) + past);
  }
  if (from_cut) EnterAtCut();
  if (!after || !range_.skips_first) return;
  try {
    scanner_.Next();
  } catch (const Error&) {
    // It was given out, as a tombstone, before the state was saved.
    if (!run_.skips_errors || !HandlingDamage()) throw;
    PassFault();
  }
}

void SplitReader::EnterAtCut() {
  if (range_.provisional_begin)
    scanner_.set_barrier(split().begin + range_.reach);
  try {
    scanner_.SkipToCut(split().begin);
  } catch (const MetBarrier&) {
    outcome_ = Outcome::kNoStart;
    return scanner_.Close();
  }
  scanner_.set_barrier(FileSplit::kEnd);
  entry_ = {split().file, split().begin, StartOfPiece(scanner_)};
  if (!compressed_) CheckCut(entry_->cut, entry_->start);
}

size_t SplitReader::ReadRecord(RecordRows& rows, SplitCursor& cursor) {
  const auto note = [&](const Bookmark& at) {
    SplitPosition& position = cursor.positions.emplace_back();
    position.split = range_.after.split + static_cast<int64_t>(next_) - 1;
    position.at.emplace(at);
  };
  try {
    if (!scanner_.is_open()) OpenNext();
    if (!scanner_.is_open()) return 0;
    const Bookmark at = scanner_.Locate();
    if (at.offset >= end_ && IsPastEnd(at.offset)) {
      stopped_at_ = at;
      scanner_.Close();
      return 0;
    }
    after_damage_ = false;
    if (const std::optional<size_t> size =
            run_.late_format != nullptr ? SizeIfLate() : std::nullopt) {
      const size_t cost = AddLateRecord(rows, *size);
      note(at);
      return cost;
    }
    const std::optional<std::string_view> value = scanner_.Next();
    if (!scanner_.is_open()) ++run_.context->counters().files_completed;
    if (!value) return 0;
    if (split().slice.Has(at.record)) {
      rows.Add(split().file, at, *value, scanner_.buffer());
      note(at);
    }
    return value->size();
  } catch (const std::exception&) {
    const Bookmark at = scanner_.bookmark();
    const int64_t end_offset = PassFault();
    // If reading cannot go on, all ranks that share the file get the error.
    if (!scanner_.is_open() || split().slice.Has(at.record)) {
      rows.AddFault(split().file, at, end_offset);
      note(at);
    }
    return 0;
  }
}

bool SplitReader::IsPastEnd(int64_t offset) {
  if (!end_is_exact_) {
    if (range_.provisional_end && offset - end_ > range_.reach) {
      outcome_ = Outcome::kMissedCut;
      return true;
    }
    // Exactly as the next piece finds its start.
    constexpr size_t kProbeBytes = size_t{64} << 10;
    Scanner probe(run_.source->format(), run_.source->options(),
                  run_.context->pool(), kProbeBytes);
    probe.set_horizon(0);
    run_.OpenFile(probe, split().file);
    probe.SkipToCut(end_);
    probed_bytes_ += probe.bytes_read();
    const int64_t cut = std::exchange(end_, StartOfPiece(probe));
    end_is_exact_ = true;
    scanner_.set_horizon(end_);
    if (offset < end_) CheckCut(cut, end_);
  }
  if (offset < end_) return false;
  outcome_ = offset == end_ ? Outcome::kMetCut : Outcome::kMissedCut;
  if (offset > end_ && !range_.provisional_end && !after_damage_) {
    Fail(Code::kFailedPrecondition,
         "The file is read in pieces, but offset {}, where one begins, lies "
         "inside the record before this one, and only looks like a record's "
         "start. Set {}.",
         end_, Option("split_files to false", "split_files=False"));
  }
  return true;
}

int64_t SplitReader::PassFault() {
  after_damage_ = true;
  if (run_.skips_errors && HandlingDamage() && scanner_.SkipDamage()) {
    return scanner_.bookmark().offset;
  }
  scanner_.Close();
  outcome_ = Outcome::kFileEnded;
  return end_ == FileSplit::kEnd || range_.provisional_end ? -1 : end_;
}

}  // namespace pipeline::internal
