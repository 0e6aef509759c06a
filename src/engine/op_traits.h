// Facts about an op that other ops and the Loader go by. The op's constructor
// fills them in, and they never change afterwards.
//
// The defaults describe a stage that has state of its own and drops some rows.
// They promise nothing, so a new op sets only what it knows to be true.

#ifndef PIPELINE_ENGINE_OP_TRAITS_H_
#define PIPELINE_ENGINE_OP_TRAITS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/stats.h"

namespace pipeline::internal {

class CycleOp;

// One rank among `world`.
struct ShardSpec {
  int64_t rank = 0;
  int64_t world = 1;

  bool operator==(const ShardSpec&) const = default;
};

// How an op's rows relate to those of its inputs.
enum class RowMapping : uint8_t {
  kSubset,     // Some of the input's rows: a filter, a mix.
  kForwards,   // Likewise, but of one input and never reading a value: take.
  kOneToOne,   // One row for each, with the same address: map, shuffle.
  kOneToMany,  // Any number of rows for each: flat_map.
  kGroups,     // A callback gets several rows at once. It survives tombstones.
  kPacks,      // Several rows are joined into one. It ends at a tombstone.
  kBatches,    // Likewise, and the result has an axis of records.
};

struct OpTraits {
  RowMapping rows = RowMapping::kSubset;

  // Whether one of its rows is made from several of its input's.
  bool regroups() const { return rows == RowMapping::kGroups || collates(); }
  bool collates() const {
    return rows == RowMapping::kPacks || rows == RowMapping::kBatches;
  }

  struct Order {
    // How many random streams it uses. The count upstream of an op goes into
    // its key, so that two ops get different numbers from one seed.
    int random_draws = 0;
    // Its order changes from epoch to epoch.
    bool reorders = false;
    // It is shuffle(), which also has its sources read in another order.
    bool is_shuffle = false;
    // It obeys OpenArgs::order.global_key.
    bool random_access = false;
    // False if it gives an address twice, or if the order of its input decides
    // which rows it gives. Then a row's address does not tell its index.
    bool keeps_addresses_distinct = true;
  } order;

  struct Sharding {
    // It obeys OpenArgs::sharding.shard.
    bool supported = false;
    // Ranks lose or repeat records unless they all give it the same arguments.
    // True of a source by default.
    bool decides_assignment = false;
    bool is_shard = false;
    // That of the shard op at or upstream of this one. Among several, rank 0 of
    // 1 yields to any other.
    std::optional<ShardSpec> shard;
  } sharding;

  // About going through the data more than once. An op with one input starts
  // with that input's first three.
  struct Passes {
    // It obeys OpenArgs::order.passes, as a mix does whose inputs carry on from
    // one pass into the next.
    bool continuous = false;
    // The mix or repeat that makes it endless, provided that other ranks can
    // take over from that op. See resume/streams.h.
    const CycleOp* cycle = nullptr;
    // The same, when it is asked for endlessly many passes.
    const CycleOp* cycle_if_endless = nullptr;
    // It is a repeat.
    bool repeats = false;
    // It is a mix that restarts an input before its own pass ends.
    bool restarts_inputs = false;
    // It is a mix that ends with its first input, and leaves the others unread.
    bool ends_early = false;
  } passes;

  // About loading a state on another number of ranks, with another batch size.
  struct Resume {
    // Its state is its input's, with nothing added.
    bool stateless = false;
    // Its state counts its input's rows, so their size must not change.
    bool counts_rows = true;
    // Its first argument is the batch size, which may change.
    bool resizable = false;
  } resume;

  struct Source {
    // A split by content hashes this op's rows. By default, true if it has no
    // input.
    bool gives_records = false;
    // Reading a row removes it, and every process has other rows.
    bool is_queue = false;
    // What it reads, for messages. If empty, the op's name is used.
    std::string data_name;
    // A PackSample() for each of a few files, by which a state notices that
    // their contents have changed.
    std::vector<int64_t> content_sample;
    // If Op::HashContent() would not be stable, the reason.
    std::string why_no_content_hash;
  } source;

  struct Workers {
    int processes = 0;  // As in Callback.
    // Its rows, or those of an op upstream, are several times as large as they
    // were. So they are not sent to other machines.
    bool too_large_to_send = false;
  } workers;

  struct Stats {
    // If it calls the user's code: how many calls may run at once.
    int callback_threads = 0;
    // For a mix: its inputs' names and weights.
    std::vector<MixInputStats> mix_inputs;
  } stats;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_OP_TRAITS_H_
