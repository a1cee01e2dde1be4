#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/engine.h"

namespace opgraph::plan {

/// An offer, and who made it.
struct Bid {
  const Engine* engine = nullptr;
  Offer offer;
  uint64_t id = 0;  ///< a hash of `kernel_key`
};

/// Bytes that tell a kernel from every other that could be built for one device.
std::string kernel_key(const std::string& fingerprint, const Bid& bid, const Target& target);
uint64_t bid_id(const std::string& fingerprint, const Bid& bid, const Target& target);

/// Collects the engines' offers, asking only once about pieces that differ in nothing but names.
class Market {
 public:
  explicit Market(std::span<const Engine* const> engines) : engines_(engines) {}

  const std::vector<Bid>& bids(const ir::Graph& piece, const Target& target);
  /// The bids of some engines that need no new code: see `Engine::propose_at_hand`.
  std::vector<Bid> bids_at_hand(std::span<const Engine* const> engines, const ir::Graph& piece,
                                const std::string& fingerprint, const Target& target) const;
  /// For each engine of the device that has no bid for the piece, a sentence that begins with its name.
  std::vector<std::string> refusals(const ir::Graph& piece, const Target& target) const;

  /// Records a late refusal of one bid, or of all that an engine makes.
  void withdraw(const Bid& bid, std::string reason);
  void withdraw(const Engine& engine, std::string reason);

 private:
  /// Declines if the engine has none.
  std::vector<Bid> ask(const Engine& engine, const ir::Graph& piece, const std::string& fingerprint,
                       const Target& target) const;

  std::span<const Engine* const> engines_;
  std::unordered_map<std::string, std::vector<Bid>> known_;
  std::unordered_map<uint64_t, std::string> withdrawn_bids_;
  std::unordered_map<const Engine*, std::string> withdrawn_engines_;
};

}  // namespace opgraph::plan
