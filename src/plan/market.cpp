#include "plan/market.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/error.h"
#include "core/hash.h"
#include "ir/piece.h"

namespace opgraph::plan {
namespace {

/// Whether a filter such as "cudnn,nvrtc" or "-cudnn" admits an engine. An empty one admits all.
bool is_admitted(std::string_view filter, std::string_view engine) {
  const std::vector<std::string_view> items = split_list(filter);
  const auto is_exclusion = [](std::string_view item) { return item.starts_with('-'); };
  if (std::ranges::count(items, concat('-', engine)) > 0) return false;
  return std::ranges::count(items, engine) > 0 || std::ranges::all_of(items, is_exclusion);
}

bool is_concerned(const Engine& engine, const ir::Graph& piece, const Target& target) {
  return engine.device_kind() == target.device.kind &&
         engine.runs_collectives() == piece.nodes.front().is(ir::OpClass::COLLECTIVE);
}

}  // namespace

std::string kernel_key(const std::string& fingerprint, const Bid& bid, const Target& target) {
  return concat(bid.engine->name(), bid.offer.knobs, target.should_allow_tf32, target.is_dynamic ? "dynamic" : "",
                fingerprint);
}

uint64_t bid_id(const std::string& fingerprint, const Bid& bid, const Target& target) {
  return hash_bytes(kernel_key(fingerprint, bid, target));
}

std::vector<Bid> Market::ask(const Engine& engine, const ir::Graph& piece, const std::string& fingerprint,
                             const Target& target) const {
  for (const ir::Node& node : piece.nodes) {
    if (!is_admitted(node.engines, engine.name())) decline("left out by the filter ", quote(node.engines));
  }
  if (const auto found = withdrawn_engines_.find(&engine); found != withdrawn_engines_.end()) decline(found->second);

  std::vector<Bid> bids;
  std::string reason = "it has no kernel for these nodes";
  // A surcharge sends work to opgraph's own kernels. Without them, it would leave an epilogue with no engine.
  const bool is_charged = target.is_dynamic && std::ranges::any_of(engines_, [&](const Engine* other) {
                            return other->is_own() && is_concerned(*other, piece, target) &&
                                   is_admitted(piece.nodes.back().engines, other->name());
                          });
  for (Offer& offer : engine.propose(piece, target)) {
    if (!is_charged) offer.surcharge = 0;
    Bid bid{&engine, std::move(offer)};
    bid.id = bid_id(fingerprint, bid, target);
    if (const auto found = withdrawn_bids_.find(bid.id); found != withdrawn_bids_.end()) {
      reason = found->second;
    } else {
      bids.push_back(std::move(bid));
    }
  }
  decline_unless(!bids.empty(), reason);
  return bids;
}

const std::vector<Bid>& Market::bids(const ir::Graph& piece, const Target& target) {
  const std::string fingerprint = ir::fingerprint(piece);
  std::string key = concat(target.should_allow_tf32, fingerprint);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  std::vector<Bid> bids;
  for (const Engine* engine : engines_) {
    if (!is_concerned(*engine, piece, target)) continue;
    try {
      std::ranges::move(ask(*engine, piece, fingerprint, target), std::back_inserter(bids));
    } catch (const Error&) {
      continue;  // `refusals` asks again, so that its sentences name the right tensors
    }
  }
  return known_[std::move(key)] = std::move(bids);
}

std::vector<Bid> Market::bids_at_hand(std::span<const Engine* const> engines, const ir::Graph& piece,
                                      const std::string& fingerprint, const Target& target) const {
  std::vector<Bid> bids;
  for (const Engine* engine : engines) {
    try {
      for (Offer& offer : engine->propose_at_hand(piece, target)) {
        Bid& bid = bids.emplace_back(Bid{engine, std::move(offer)});
        bid.id = bid_id(fingerprint, bid, target);
      }
    } catch (const Error&) {
      continue;  // it declines these shapes
    }
  }
  return bids;
}

std::vector<std::string> Market::refusals(const ir::Graph& piece, const Target& target) const {
  const std::string fingerprint = ir::fingerprint(piece);
  std::vector<std::string> sentences;
  for (const Engine* engine : engines_) {
    if (!is_concerned(*engine, piece, target)) continue;
    try {
      ask(*engine, piece, fingerprint, target);
    } catch (const Error& error) {
      sentences.push_back(concat(engine->name(), ": ", error.what()));
    }
  }
  return sentences;
}

void Market::withdraw(const Bid& bid, std::string reason) {
  withdrawn_bids_[bid.id] = std::move(reason);
  known_.clear();
}

void Market::withdraw(const Engine& engine, std::string reason) {
  withdrawn_engines_[&engine] = std::move(reason);
  known_.clear();
}

}  // namespace opgraph::plan
