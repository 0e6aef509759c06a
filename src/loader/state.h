// A Loader's state as JSON. docs/resume.md lists its top-level keys. `pipeline`
// leaves out a shard of one rank, and `samples` follows the order of
// `pipeline`.
//
// A position maps names to lists of integers below 2^53, and `inputs` to the
// positions of the stage's inputs. A stage with no state, such as parsing,
// split or batch, has its input's position. A mark is five numbers: the index
// of the file or piece among this rank's, the record's number (-1 if unknown)
// and offset (-1 before the first), and the stored and decompressed offsets of
// its frame. The stages save these keys:
//
// - Files in order: `last`, the mark of the last record given.
// - Files under a shuffle: `lanes`, a mark for each open piece; `turn` and
//   `given`, whose turn it is and how far in; `next`, the pieces opened so far.
// - from_arrays, and files under a global shuffle: `start`, how far into the
//   order other ranks had come; `records`, how many this rank has given since;
//   `reach`, how far into the order that is.
// - from_iterable, from_queue: `records`, how many were given.
// - shuffle: the input at the window's start; the window's `size`; a `hash` of
//   its records' addresses; how many were `given`.
// - Callbacks: the input before a call, and how many results were `given`.
//   If an error cut its group short, also how many `rows` that had.
// - take, skip, and a shard that reads everything: `rows`, how many have
//   passed. Under a shuffle, take and skip have their input's position, with
//   `head` or `kept`.
// - repeat, concatenate: `link`, which repetition or input. Under a shuffle,
//   concatenate has its inputs' `sizes`, the `members` that take turns, and how
//   many rows were `drawn` from each.
// - mix: the number of `draws` and the inputs that have `ended`; with `by`, the
//   `lengths` given. An input that starts again has a `link`.
// - skip_errors: how many were `skipped`; after a mix that runs on, in which
//   `pass`.
// - bucket: the input before the oldest waiting record; `seen`, the records
//   read since; `starts`, for each bucket how many of those precede its oldest;
//   a `hash`.
// - batch_by_length, pack(split=False): the input at the window's start; its
//   `size` in records; a `hash`; the batches or rows `given` from it.
// - pack(split=True): the input before the record that was cut; how much of it
//   is `given`; a `hash`; the `mix_input` that gave it.
//
// These keys appear when a run changes its ranks, its mixes or its version. A
// trip is one repetition of a source's data. It has begun once any of its
// records has been given, or waits in a later stage.
//
// - `streams`, on the whole pipeline after a change of ranks: six numbers for
//   each of its `inputs`. They are the old round, rank and world, the two ends
//   of this rank's slice, and the elements passed. An endless pipeline adds
//   `frontier`, the first trip of each input that no rank had begun. `handover`
//   then stands for stages that hold nothing.
// - `shares`, on an endless repeat after that: the old ranks' streams, each
//   with the trip `until` which it runs.
// - `rules`: the stage is on a trip of version 1, or was saved before a change
//   of ranks. `reread` is how many rows it must read again by those rules.
// - `begun`, on a stage of an endless pipeline that holds records of trips
//   which its input's position has not begun. For each such source it has the
//   number of mixes on the way to it, its index in each, and the trips it has
//   begun.
// - `era`, from a mix on: the stage was saved before that change to a mix.
//   `reread_era` is the era of the rows to `reread`.
//
// In `history`, `last_era` counts the changes. Each mix has its inputs'
// `places`, their number of `peers` when they joined, the `ordinal` of random
// stages upstream, and the weights of each `era` that the position still needs.
//
// A state must continue the same sequence, so whatever decides an order is part
// of the format. Threads, memory and block sizes decide none. These do:
//
// - The generator and hashes in src/base/random.h, the Fisher-Yates shuffle of
//   windows, and the draws in src/stages/.
// - How src/sharding/ cuts, permutes and assigns files, and where each format
//   finds a record from a cut.
// - The sizes in src/readers/first_records.cc, the length of turns in
//   src/readers/source_interleaved.cc, and the rounds in
//   src/formats/arrow/row_group_plan.cc.
// - The hash that split uses, in src/data/content_hash.cc.
// - bucket's default `max_wait`. A full bucket leaves before one that becomes
//   overdue at the same record.
// - Sorting by length is stable. A window's batches are permuted by
//   Fisher-Yates, keyed by the seed, the epoch, the number of random stages
//   upstream and the window's hash.
// - pack(split=False) gives its rows in the input order of the records that
//   opened them, and keeps input order within a row. Of rows with equal room,
//   it takes the one whose first record comes first in the input.

#ifndef PIPELINE_LOADER_STATE_H_
#define PIPELINE_LOADER_STATE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/loader.h"
#include "src/data/position.h"
#include "src/engine/op.h"
#include "src/loader/saved_pipeline.h"

namespace pipeline::internal {

struct LoaderState {
  int64_t epoch = 0;
  // `round` counts passes over the data, and `step` the elements handed out in
  // this epoch. Without the Loader's `steps`, the round equals the epoch.
  int64_t round = 0;
  int64_t step = 0;
  StageState position{};
  // What the position needs of earlier changes to its mixes. It may be null.
  std::shared_ptr<const RunHistory> history{};
  // The rank that saved it. Encode() ignores this, and uses the pipeline's.
  ShardSpec shard{};
  bool sharded = false;  // Whether its pipeline had a shard at all.
};

inline bool IsShard(const Op* op) { return op->traits().sharding.is_shard; }

// Describes an op for a saved state. The text is ASCII, and stays short however
// many features the op has.
std::string DescribeOp(const Op& op);

// For a state of version 1: rewrites each saved step that an upgrade turned
// into one of `ops`, and removes the steps that an upgrade merged into another.
void UpgradeSteps(const std::vector<const Op*>& ops,
                  std::vector<std::string>& saved);

// If the steps differ because a default has changed, returns a space and a
// sentence that names the argument needed to continue the saved run.
std::string HowToContinue(std::string_view was, const Op& op);

// The state from which the rank `shard` continues, given those of another
// number of ranks, in order. `endless` is as for Op::cycle().
LoaderState AssignStreams(const Op& op, bool endless,
                          const std::vector<LoaderState>& states,
                          ShardSpec shard);

class StateCodec {
 public:
  StateCodec(const Op& last, std::optional<int64_t> steps);

  std::string Encode(const LoaderState& state) const;
  // Throws InvalidArgument if the text is no state, and FailedPrecondition if
  // it is for other data, another pipeline, another rank or a later version.
  // Any rank may load the state of a pipeline that had no shard.
  LoaderState Decode(std::string_view text, const Allow& allowed) const;
  // Decodes the states of all ranks, and sorts them by rank. Throws as Decode()
  // does, and if a rank is missing. If the number of ranks has changed, the
  // batch size may have too.
  std::vector<LoaderState> DecodeAll(const std::vector<std::string>& texts,
                                     const Allow& allowed) const;

  // That of the pipeline's shards, or rank 0 of 1.
  ShardSpec shard() const { return shard_.value_or(ShardSpec()); }

  // A line for each op. Ranks that agree have the same.
  const std::vector<std::string>& pipeline() const { return pipeline_; }

 private:
  // What a state says of its pipeline.
  struct SavedSteps {
    std::vector<std::string> steps;
    std::vector<std::string> long_mixes;  // As for MatchPipelines().
    int64_t version;
    int64_t world;  // 0 if it had no shard.
  };
  // How that differs from this one.
  struct Changes {
    std::optional<int64_t> steps{};  // The saved Loader's.
    bool batch_size = false;
    std::optional<PipelineMatch> match{};  // Only if there are mixes.
  };

  LoaderState Parse(std::string_view text, const Allow& allowed) const;
  // These two throw unless the state is of this pipeline and this data, but for
  // what is allowed. With the number of ranks, the batch size may always
  // change.
  Changes CheckPipeline(SavedSteps run, const Allow& allowed) const;
  void CheckContents(const std::vector<int64_t>& saved,
                     const Changes& changes) const;
  // Makes the state fit this pipeline. `history` is the saved one, or empty.
  void ApplyChanges(const Changes& changes, const StageState& history,
                    LoaderState& state) const;

  const Op* last_;
  std::vector<const Op*> ops_;  // One per line.
  std::optional<ShardSpec> shard_;
  std::optional<int64_t> steps_;
  std::vector<std::string> pipeline_;  // From the source on.
  std::vector<int64_t> samples_;       // The content samples of all sources.
  std::vector<const Op*> mixes_;
  std::vector<std::string>
      long_mixes_;  // Their arguments, if too long to show.
  // An input with no weight needs a history, so that it can be removed.
  bool has_idle_input_ = false;
  std::string shard_step_;  // Empty if there is no shard.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_STATE_H_
