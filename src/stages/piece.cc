#include "src/stages/piece.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

// In a handler: whether the data is at fault.
bool HandlingDamage() {
  try {
    throw;
  } catch (const Error& error) {
    return error.code() == Code::kDataLoss;
  } catch (...) {
    return false;
  }
}

}  // namespace

void Mark::AppendTo(std::vector<int64_t>& numbers) const {
  const Bookmark b = at.value_or(Bookmark{.record = -1});
  numbers.insert(numbers.end(), {file, b.record, b.offset,
                                 b.frame.stored_offset, b.frame.offset});
}

Mark Mark::From(std::span<const int64_t> numbers, size_t files) {
  if (numbers.size() != kNumbers || static_cast<size_t>(numbers[0]) >= files) {
    FailState("a position is in no file");
  }
  if (numbers[1] == -1) return {numbers[0]};
  const Bookmark at = {numbers[1], numbers[2], {numbers[3], numbers[4]}};
  if (!at.IsPossible()) FailState("a position in a file is impossible");
  return {numbers[0], at};
}

StageState Trail::SaveAfter(size_t row) const {
  StageState state;
  marks[row].AppendTo(state.values[kKey]);
  return state;
}

Piece::Piece(const SourceRun& run, std::vector<int64_t> files,
             std::optional<Bookmark> after, size_t block_bytes)
    : run_(run),
      files_(std::move(files)),
      block_bytes_(block_bytes),
      lookahead_(*run.context, Budget::Share::kReads),
      expected_bytes_(block_bytes),
      scanner_(run.source->format(), run.source->options(), run.context->pool(),
               block_bytes),
      after_(after) {
  if (!run.source->format().IsWholeFile()) return;
  if (std::exchange(after_, std::nullopt)) next_ = 1;
  expected_bytes_ =
      std::max<size_t>(block_bytes, (*run.source->files())[files_.back()].size);
}

void Piece::ReadAhead(size_t depth, bool needed) {
  if (lookahead_.busy() || exhausted() ||
      !lookahead_.HasRoom(depth, expected_bytes_)) {
    return;
  }
  if (needed ||
      run_.context->budget().HasRoom(Budget::Share::kReads, expected_bytes_)) {
    lookahead_.Launch(expected_bytes_, [this] { return Read(); });
  }
}

BlockPtr Piece::Pop() {
  while (BlockPtr block = lookahead_.Pop()) {
    if (block->rows() == 0) continue;
    expected_bytes_ = block->bytes();
    return block;
  }
  return nullptr;
}

Block Piece::Read() {
  constexpr size_t kMostRows = 8192;
  constexpr size_t kFraming = 32;
  Block block(run_.source->schema());
  Column& values = block.columns.back();
  auto trail = std::make_shared<Trail>();
  block.addresses.reserve(expected_rows_);
  values.cells.reserve(expected_rows_);
  trail->marks.reserve(expected_rows_);
  std::vector<Owner> owners;
  const int64_t bytes_before = scanner_.bytes_read();

  size_t largest = 0;
  while (!exhausted() && block.rows() < kMostRows &&
         values.bytes < 2 * block_bytes_) {
    ReadRecord(block, *trail, owners);
    if (values.cells.empty()) continue;
    // Stop before the next refill, so that a block is checked while the buffer
    // is in this core's cache, and pins no second one.
    largest = std::max<size_t>(largest, values.cells.back().extent);
    if (scanner_.is_open() && scanner_.buffered() < largest + kFraming &&
        values.bytes + block.rows() * kFraming >= block_bytes_ / 2) {
      break;
    }
  }

  values.owner = MergeOwners(std::move(owners));
  if (block.columns.size() > 1) AddKeys(block);
  block.cursor = std::move(trail);
  expected_rows_ = block.rows() + block.rows() / 8;
  Counters& counters = run_.context->counters();
  counters.records_read +=
      std::ssize(block.addresses) - std::ssize(block.faults);
  counters.bytes_read += scanner_.bytes_read() - bytes_before;
  return block;
}

void Piece::OpenNextFile() {
  const int64_t file = files_[next_++];
  const std::optional<Bookmark> after = std::exchange(after_, std::nullopt);
  scanner_.Open(run_.source->Path(file), after.value_or(Bookmark{}),
                (*run_.source->files())[file].size);
  compressed_ = scanner_.compressed();
  if (!after) return;
  try {
    scanner_.Next();
  } catch (const Error&) {
    // It was given out, as a tombstone, before the state was saved.
    if (!run_.tolerant || !HandlingDamage()) throw;
    PassFault();
  }
}

void Piece::ReadRecord(Block& block, Trail& trail, std::vector<Owner>& owners) {
  try {
    if (!scanner_.is_open()) OpenNextFile();
    const Bookmark at = scanner_.bookmark();
    const std::optional<std::string_view> value =
        scanner_.is_open() ? scanner_.Next() : std::nullopt;
    if (!scanner_.is_open()) ++run_.context->counters().files_completed;
    if (!value) return;
    block.addresses.push_back(AddressOf(at));
    trail.marks.push_back({files_[next_ - 1], at});
    block.columns.back().cells.push_back(Cell::OfBytes(*value));
    block.columns.back().bytes += value->size();
    const Owner& owner = scanner_.buffer().owner;
    if (owners.empty() || owners.back() != owner) owners.push_back(owner);
  } catch (const std::exception&) {
    const Bookmark at = scanner_.bookmark();
    block.AppendTombstone(AddressOf(at), PassFault());
    trail.marks.push_back({files_[next_ - 1], at});
  }
}

Address Piece::AddressOf(const Bookmark& at) const {
  return {run_.source, static_cast<int32_t>(files_[next_ - 1]), run_.copy,
          at.record, at.offset};
}

Fault Piece::PassFault() {
  Fault fault = {
      .error = run_.source->info().BlameCurrent(AddressOf(scanner_.bookmark())),
      .damage = HandlingDamage(),
      .end_offset = -1};
  if (run_.tolerant && fault.damage && scanner_.SkipDamage()) {
    fault.end_offset = scanner_.bookmark().offset;
  } else {
    scanner_.Close();
  }
  return fault;
}

void Piece::AddKeys(Block& block) const {
  Column& keys = block.columns[0];
  keys.cells.clear();
  for (const Address& address : block.addresses) {
    keys.cells.push_back(Cell::OfBytes(run_.source->FileName(address.file)));
  }
  keys.owner = run_.source->files();
}

}  // namespace pipeline::internal
