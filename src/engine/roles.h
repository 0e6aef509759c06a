// What fields mean, beyond their dtypes and shapes. Roles are kept by field
// name, so they are known even where a callback decides the fields. Rename
// carries them along.

#ifndef PIPELINE_ENGINE_ROLES_H_
#define PIPELINE_ENGINE_ROLES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "pipeline/dataset.h"

namespace pipeline::internal {

class Op;

// What a field with a value for each token says of that token.
enum class TokenRole : uint8_t {
  kNone,
  kPositions,
  kSegments,
  kPerRecord,  // One value for all of a record, which a pack repeats.
  kLabels,     // The token itself, or kIgnoredLabel.
};

// Packs, each with the name that a field has there.
using PackedFields = std::set<std::pair<const Op*, std::string>>;

// What is known of an image. A callback may change most of it.
struct ImageRole {
  std::optional<ImageLayout> layout{};
  bool levels = false;  // Floats that were cast from uint8, and so reach 255.
  // Whether a stage has cropped, resized or flipped it, and the fields of boxes
  // and masks that were changed to match.
  bool moved = false;
  std::set<std::string> annotations{};
  // Those that went along with a view of it instead, and so no longer fit it.
  std::set<std::string> lost_annotations{};
  // A random crop or flip with to= makes a view. All views of one image have
  // its `origin`, and each has a `view` of its own. They are only compared.
  std::string origin{};
  std::string view{};
  bool is_mask = false;  // It has moved with an image, as one of its masks.
};

// What all clips have, or kAny. Left out, it is whatever the first one has.
struct AudioRole {
  std::optional<int64_t> rate{};
  std::optional<int64_t> channels{};
};

// src/workers/chain_input.cc sends a role to workers, and lists its members.
struct Role {
  FieldRole kind = FieldRole::kValues;
  // What an earlier stage padded it with.
  std::optional<Scalar> padding{};
  // The axis that gives its length, if the shape does not tell.
  std::optional<int64_t> length_axis{};
  ImageRole image{};
  std::optional<AudioRole> audio{};
  // Whisper's features, for which silence has another value in each clip.
  bool needs_silence = false;
  // The type and seed of each stage that has cropped or flipped it at random.
  std::set<std::pair<std::string, uint64_t>> draws{};
  TokenRole token = TokenRole::kNone;
  // The packs that padded it, and that can be asked to mark the padding. See
  // OpenArgs::downstream.marked_padding.
  PackedFields padded_by{};
  // It has padding that cannot be marked in that way.
  bool padding_hidden = false;

  // Whether its padding must stay kIgnoredLabel, whatever other fields get.
  bool is_predicted() const {
    return kind == FieldRole::kTargets || token == TokenRole::kLabels;
  }
};

// A field that has been dropped keeps its entry.
class Roles {
 public:
  const Role& Of(const std::string& name) const;
  Role& operator[](const std::string& name) { return by_name_[name]; }
  // The name of a field of that kind, or an empty one.
  std::string NameOf(FieldRole kind) const;

  auto begin() const { return by_name_.begin(); }
  auto end() const { return by_name_.end(); }
  auto begin() { return by_name_.begin(); }
  auto end() { return by_name_.end(); }

  // Forgets all about the field, and returns its new role.
  Role& Reset(const std::string& name);
  // Gives their roles to new fields. An empty name stands for no field.
  void AddSegmentFields(const std::string& positions,
                        const std::string& segments,
                        const std::string& cumulative_lengths);
  void Rename(const std::map<std::string, std::string>& names);
  // Drops what a callback may have made untrue by changing the values.
  void ForgetValues();
  // For a stage that shows the values to a callback, which must see the padding
  // that it expects.
  void HidePadding();
  // Combines the roles of two inputs whose rows are mixed. Throws
  // InvalidArgument if a field would mean two things.
  void Unite(const Roles& other);

 private:
  std::map<std::string, Role> by_name_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_ROLES_H_
