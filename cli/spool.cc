#include "cli/spool.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "cli/interrupt.h"
#include "pipeline/loader.h"

namespace pipeline::cli {
namespace {

constexpr int kPartBits = 6;
constexpr int64_t kRecordOverhead = 64;  // Bytes per record, beyond its own.

// SplitMix64's finaliser. It is one to one, so no two records share a key.
uint64_t Mix64(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

}  // namespace

void Spool::Add(std::string_view record) {
  constexpr uint64_t kOddStep = 0x9e3779b97f4a7c15;
  const uint64_t start = Mix64(options_.seed.value_or(0));
  AddKeyed(Mix64(start + ++count_ * kOddStep), record);
}

void Spool::AddKeyed(uint64_t key, std::string_view record) {
  if (!parts_.empty()) return WriteOut(key, record);
  held_.emplace_back(key, record);
  bytes_ += std::ssize(record) + kRecordOverhead;
  if (bytes_ > options_.memory && held_.size() > 1) Spill();
}

void Spool::Spill() {
  const size_t count = options_.seed ? size_t{1} << kPartBits : 1;
  while (parts_.size() < count) {
    parts_.emplace_back(PartName(parts_.size()), options_.compression);
  }
  bytes_ = 0;
  for (const auto& [key, record] : std::exchange(held_, {})) {
    CheckInterrupt();
    WriteOut(key, record);
  }
}

void Spool::WriteOut(uint64_t key, std::string_view record) {
  if (options_.seed) {
    keyed_.assign(reinterpret_cast<const char*>(&key), sizeof key);
    const size_t part = std::rotl(key, depth_ * kPartBits) >> (64 - kPartBits);
    return parts_[part].Write(keyed_.append(record));
  }
  if (bytes_ > options_.memory) {
    // Moved out, so that its buffers are freed.
    RecordWriter(std::move(parts_.back())).Close();
    parts_.emplace_back(PartName(parts_.size()), options_.compression);
    bytes_ = 0;
  }
  parts_.back().Write(record);
  bytes_ += std::ssize(record);
}

std::string Spool::PartName(size_t part) const {
  return fmt::format("{}.{}", options_.prefix, part);
}

void Spool::TakePart(size_t part, const Visit& visit) const {
  const std::string name = PartName(part);
  const ReadOptions reading = {options_.compression,
                               {.max_record_bytes = int64_t{1} << 50}};
  Loader loader(ReadTFRecord(name, reading), {.memory = int64_t{32} << 20});
  for (const Element& record : loader) {
    CheckInterrupt();
    visit(record.tensors()[0].scalar<std::string_view>());
  }
  std::remove(name.c_str());
}

void Spool::Drain(const Visit& visit) && {
  if (options_.seed) std::sort(held_.begin(), held_.end());
  for (const auto& [key, record] : held_) {
    CheckInterrupt();
    visit(record);
  }
  const size_t count = parts_.size();
  if (count == 0) return;
  for (size_t i = options_.seed ? 0 : count - 1; i < count; ++i) {
    parts_[i].Close();
  }
  parts_.clear();
  for (size_t part = 0; part < count; ++part) {
    if (!options_.seed) {
      TakePart(part, visit);
      continue;
    }
    Options options = options_;
    options.prefix = PartName(part);
    Spool range(std::move(options), depth_ + 1);
    TakePart(part, [&range](std::string_view keyed) {
      uint64_t key = 0;
      std::memcpy(&key, keyed.data(), sizeof key);
      range.AddKeyed(key, keyed.substr(sizeof key));
    });
    std::move(range).Drain(visit);
  }
}

}  // namespace pipeline::cli
