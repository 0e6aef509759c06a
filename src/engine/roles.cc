#include "src/engine/roles.h"

#include "src/base/fail.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

void CheckSameAudio(const std::string& name, const AudioRole& a,
                    const AudioRole& b) {
  const auto agree = [](std::optional<int64_t> x, std::optional<int64_t> y) {
    return x == kAny || y == kAny || (x && x == y);
  };
  const bool rates = agree(a.rate, b.rate);
  const bool channels = agree(a.channels, b.channels);
  if (rates && channels) return;
  FailArgument(
      "The inputs' clips in {} may differ in their {}. Give every decode_audio "
      "the same resample= and mono=, or rate= and channels=, or decode after "
      "joining the inputs.",
      Quote(name), rates ? "channels" : "sample rates");
}

}  // namespace

const Role& Roles::Of(const std::string& name) const {
  static const auto& none = *new Role;
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? none : found->second;
}

std::string Roles::NameOf(FieldRole kind) const {
  for (const auto& [name, role] : by_name_) {
    if (role.kind == kind) return name;
  }
  return "";
}

Role& Roles::Reset(const std::string& name) {
  by_name_.erase(name);
  return by_name_[name];
}

void Roles::AddSegmentFields(const std::string& positions,
                             const std::string& segments,
                             const std::string& cumulative_lengths) {
  if (!positions.empty()) Reset(positions).token = TokenRole::kPositions;
  if (!segments.empty()) Reset(segments).token = TokenRole::kSegments;
  if (!cumulative_lengths.empty())
    Reset(cumulative_lengths).kind = FieldRole::kCumulativeLengths;
}

void Roles::Rename(const std::map<std::string, std::string>& names) {
  std::map<std::string, Role> moved;
  for (const auto& [from, to] : names) moved[to] = Of(from);
  for (const auto& [from, to] : names) by_name_.erase(from);
  moved.merge(by_name_);
  by_name_ = std::move(moved);
  const auto follow = [&](std::set<std::string>& fields) {
    for (const std::string& field : std::exchange(fields, {})) {
      const auto renamed = names.find(field);
      fields.insert(renamed == names.end() ? field : renamed->second);
    }
  };
  for (auto& [name, role] : by_name_) {
    follow(role.image.annotations);
    follow(role.image.lost_annotations);
  }
}

void Roles::ForgetValues() {
  for (auto& [name, role] : by_name_) {
    role.length_axis.reset();
    // Boxes and masks must go on following their image.
    role.image = {.annotations = role.image.annotations,
                  .lost_annotations = role.image.lost_annotations,
                  .is_mask = role.image.is_mask};
    role.audio.reset();
    if (role.token == TokenRole::kPerRecord && role.kind != FieldRole::kPacked)
      role.token = TokenRole::kNone;
  }
}

void Roles::HidePadding() {
  for (auto& [name, role] : by_name_) {
    if (!role.padded_by.empty()) role.padding_hidden = true;
    role.padded_by.clear();
  }
}

void Roles::Unite(const Roles& other) {
  for (auto& [name, role] : by_name_) {
    const Role& theirs = other.Of(name);
    if (role.audio && theirs.audio)
      CheckSameAudio(name, *role.audio, *theirs.audio);
    if (!theirs.audio) {
      role.audio.reset();
    } else if (role.audio && role.audio->rate != theirs.audio->rate) {
      role.audio->rate = kAny;
    }
    if (role.padding && theirs.padding && role.padding != theirs.padding) {
      FailArgument("One input pads {} with {}, and another with {}.",
                   Quote(name), ScalarString(*role.padding),
                   ScalarString(*theirs.padding));
    }
    if (role.kind == FieldRole::kValues) role.kind = theirs.kind;
    if (!role.padding) role.padding = theirs.padding;
    if (role.length_axis != theirs.length_axis) role.length_axis.reset();
    if (role.image.layout != theirs.image.layout) role.image.layout.reset();
    role.image.is_mask = role.image.is_mask || theirs.image.is_mask;
    role.image.levels = role.image.levels && theirs.image.levels;
  }
  for (const auto& [name, role] : other.by_name_) {
    by_name_.try_emplace(name, Role{role.kind, role.padding});
    Role& ours = by_name_[name];
    if (ours.token == TokenRole::kNone) ours.token = role.token;
    ours.padded_by.insert(role.padded_by.begin(), role.padded_by.end());
    ours.needs_silence = ours.needs_silence || role.needs_silence;
    ours.padding_hidden = ours.padding_hidden || role.padding_hidden;
  }
}

}  // namespace pipeline::internal
