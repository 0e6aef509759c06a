// Matches the steps of a version 1 state with a pipeline that has been through
// the upgrade steps of CHANGELOG.md. A step is an op's type and arguments.

#include <algorithm>
#include <span>

#include "src/base/fail.h"
#include "src/loader/state.h"

namespace pipeline::internal {
namespace {

std::string_view TypeOfStep(std::string_view step) {
  return step.substr(0, step.find('('));
}

// A step's arguments, with those that an upgrade may have changed set apart.
struct KeptArguments {
  KeptArguments(std::string_view step, const Upgrade& upgrade) {
    const std::string_view type = TypeOfStep(step);
    std::string_view rest = step.substr(std::min(type.size() + 1, step.size()));
    // A long text ends in "... " and a hash, after a part of an argument.
    constexpr size_t kEllipsisAndHash = 21;
    cut = rest.size() > kEllipsisAndHash &&
          rest.substr(rest.size() - kEllipsisAndHash).starts_with("... ");
    rest = rest.substr(0, rest.rfind(cut ? ", " : ")"));
    bool in_list = false;  // Of a changeable option, such as a=['b', 'c'].
    while (!rest.empty()) {
      const std::string_view argument = rest.substr(0, rest.find(", "));
      rest.remove_prefix(std::min(argument.size() + 2, rest.size()));
      const std::string_view name =
          argument.substr(0, argument.find_first_of("=["));
      const bool may_change =
          in_list || std::ranges::count(upgrade.options, name) > 0;
      (may_change ? changeable : kept).push_back(argument);
      in_list = may_change && !argument.ends_with(']') &&
                (in_list || argument.substr(name.size()).starts_with("=['"));
    }
  }

  std::vector<std::string_view> kept;
  std::vector<std::string_view> changeable;
  bool cut;
};

bool WasInferredAsJson(std::string_view was, std::string_view is) {
  const size_t json = was.rfind(": json[]");
  return json != std::string_view::npos &&
         is.starts_with(was.substr(0, json)) &&
         is.find("64[-1]", json) != std::string_view::npos;
}

bool IsUpgradeOf(std::string_view was, const Op& op) {
  const Upgrade upgrade = op.SinceVersion1();
  if (TypeOfStep(was) != op.info().type ||
      (upgrade.options.empty() && !upgrade.infers_lists))
    return false;
  const std::string is = DescribeOp(op);
  const KeptArguments old(was, upgrade);
  const KeptArguments now(is, upgrade);
  const auto [a, b] = std::ranges::mismatch(
      old.kept, now.kept, [&](std::string_view before, std::string_view after) {
        return before == after ||
               (upgrade.infers_lists && WasInferredAsJson(before, after));
      });
  // What follows the cut in a shortened text cannot be compared.
  const bool now_ended = b == now.kept.end();
  return (a == old.kept.end() && (now_ended || old.cut)) ||
         (now_ended && now.cut);
}

// Whether the saved step transformed a field that the op now takes in masks=.
bool IsNowAMask(std::string_view step, const Op& op) {
  if (TypeOfStep(step) != op.info().type) return false;
  const std::string is = DescribeOp(op);
  const KeptArguments old(step, {});
  const KeptArguments now(is, {.options = {"masks"}});
  return !old.kept.empty() &&
         std::ranges::count(now.changeable,
                            "masks=" + std::string(old.kept[0])) > 0;
}

// Throws if the op has the saved text, but would not do what it did then.
void CheckMeaning(const Op& op, std::span<const std::string> steps_so_far) {
  const Upgrade upgrade = op.SinceVersion1();
  const auto has_list = [&](const std::string& step) {
    return step.find(Quote(upgrade.differs_for_list) + ": json[]") !=
           std::string::npos;
  };
  const bool differs =
      upgrade.differs || (!upgrade.differs_for_list.empty() &&
                          std::ranges::any_of(steps_so_far, has_list));
  if (!differs || steps_so_far.back() != DescribeOp(op)) return;
  Fail(Code::kFailedPrecondition,
       "The state is of a run in which {} gave other records.{}",
       op.info().label(), HowToContinue(steps_so_far.back(), op));
}

}  // namespace

void UpgradeSteps(const std::vector<const Op*>& ops,
                  std::vector<std::string>& saved) {
  std::vector<std::string> old;
  for (size_t i = 0; i < std::min(ops.size(), saved.size()); ++i) {
    old.push_back(saved[i]);
    CheckMeaning(*ops[i], old);
    if (!IsUpgradeOf(saved[i], *ops[i])) continue;
    saved[i] = DescribeOp(*ops[i]);
    const auto later = saved.begin() + static_cast<ptrdiff_t>(i) + 1;
    saved.erase(std::remove_if(later, saved.end(),
                               [&](const std::string& step) {
                                 return IsNowAMask(step, *ops[i]);
                               }),
                saved.end());
  }
}

std::string HowToContinue(std::string_view was, const Op& op) {
  const std::string_view advice = op.SinceVersion1().advice;
  if (TypeOfStep(was) != op.info().type || advice.empty()) return "";
  return " A default has changed since. To continue that run, give " +
         std::string(advice) + ".";
}

}  // namespace pipeline::internal
