#include "src/engine/undelivered_records.h"

#include <utility>

namespace pipeline::internal {

bool UndeliveredRecords::Record::IsBefore(const TakeScope& wanted) const {
  const TakeScope* next = scope.get();
  while (next != nullptr && next != &wanted) next = next->outer.get();
  return next != nullptr;
}

void UndeliveredRecords::Record::Pass(const TakeScope& passed) {
  if (IsBefore(passed)) scope = passed.outer;
}

void UndeliveredRecords::Take(const Address& record, TakeScopePtr scope,
                              std::function<void()> put_back) {
  const std::lock_guard lock(mutex_);
  used_ = true;
  records_.insert_or_assign(
      KeyOf(record), Record{taken_++, std::move(put_back), std::move(scope)});
}

// A row often has the address of its first part, and that part may itself be a
// joined row.
void UndeliveredRecords::Join(const Address& row,
                              std::span<const Address> parts) {
  if (!used()) return;
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = joined_.try_emplace(KeyOf(row));
  for (const Address& part : parts) {
    if (KeyOf(part) != entry->first) {
      entry->second.parts.push_back(KeyOf(part));
    } else if (is_new) {
      entry->second.has_itself = true;
    }
  }
}

void UndeliveredRecords::Expand(const Key& row, bool forget,
                                std::vector<Key>& records) {
  // The entry is removed during the recursion, so that no row leads to itself.
  auto joined = joined_.extract(row);
  if (!joined || joined.mapped().has_itself) records.push_back(row);
  if (!joined) return;
  for (const Key& part : joined.mapped().parts) Expand(part, forget, records);
  if (!forget) joined_.insert(std::move(joined));
}

void UndeliveredRecords::ForEachBefore(
    const StageState& position,
    const std::function<void(Records::iterator, Records::iterator)>& visit) {
  for (const StageState& input : position.inputs) ForEachBefore(input, visit);
  if (!position.dequeued) return;
  Address first = *position.dequeued;
  first.offset = 0;
  visit(records_.lower_bound(KeyOf(first)),
        records_.upper_bound(KeyOf(*position.dequeued)));
}

void UndeliveredRecords::MarkDelivered(const Address& row) {
  const std::lock_guard lock(mutex_);
  std::vector<Key> keys;
  Expand(KeyOf(row), true, keys);
  for (const Key& key : keys) records_.erase(key);
}

void UndeliveredRecords::MarkDelivered(const StageState& position) {
  const std::lock_guard lock(mutex_);
  ForEachBefore(position, [this](auto record, auto end) {
    for (; record != end; record = records_.erase(record))
      joined_.erase(record->first);
  });
}

void UndeliveredRecords::MarkAllDelivered() {
  const std::lock_guard lock(mutex_);
  records_.clear();
}

void UndeliveredRecords::NotePassed(const TakeScope& scope,
                                    const Address& row) {
  const std::lock_guard lock(mutex_);
  std::vector<Key> keys;
  Expand(KeyOf(row), false, keys);
  for (const Key& key : keys) {
    const auto record = records_.find(key);
    if (record != records_.end()) record->second.Pass(scope);
  }
}

void UndeliveredRecords::PutBackRest(const TakeScope& scope,
                                     const StageState& position) {
  {
    const std::lock_guard lock(mutex_);
    ForEachBefore(position, [&scope](auto record, auto end) {
      for (; record != end; ++record) record->second.Pass(scope);
    });
  }
  PutBack([&](const Records::value_type& record) {
    return record.second.IsBefore(scope);
  });
}

void UndeliveredRecords::PutBackAll() noexcept {
  try {
    if (used()) PutBack([](const Records::value_type&) { return true; });
  } catch (const std::exception&) {
    return;  // With no memory for them, there is nowhere to keep them.
  }
}

// The latest first, since each goes to the front of its queue.
void UndeliveredRecords::PutBack(
    const std::function<bool(const Records::value_type&)>& wanted) {
  std::map<uint64_t, std::function<void()>, std::greater<>> calls;
  {
    const std::lock_guard lock(mutex_);
    for (auto record = records_.begin(); record != records_.end();) {
      if (!wanted(*record)) {
        ++record;
        continue;
      }
      calls.emplace(record->second.number, std::move(record->second.put_back));
      record = records_.erase(record);
    }
  }
  for (const auto& [number, put_back] : calls) put_back();
}

}  // namespace pipeline::internal
