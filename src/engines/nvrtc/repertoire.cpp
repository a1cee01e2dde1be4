#include "engines/nvrtc/repertoire.h"

#include <algorithm>

#include "core/fork_guard.h"
#include "core/text.h"

namespace opgraph::nvrtc {
namespace {

std::string code_key(const Program& program, const Device& device) {
  std::string key = concat(device.index, ' ', device.sm_version);
  for (const Entry& entry : program.entries) key += concat(' ', entry.shared_memory_byte_size, ' ', entry.cluster[0]);
  return key += program.source;
}

}  // namespace

std::shared_ptr<const Code> Repertoire::find(const Program& program, const Device& device) {
  const std::string key = code_key(program, device);
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  const auto found = codes_.find(key);
  return found == codes_.end() ? nullptr : found->second.lock();
}

void Repertoire::add(const Program& program, const Device& device, const std::shared_ptr<const Code>& code) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  codes_[code_key(program, device)] = code;
  std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
  for (auto& [kind, uses] : uses_) std::erase_if(uses, [](const Use& use) { return use.code.expired(); });
  std::erase_if(uses_, [](const auto& entry) { return entry.second.empty(); });
}

void Repertoire::note(const std::string& kind, const plan::Knobs& knobs, const std::shared_ptr<const Code>& code) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  std::vector<Use>& uses = uses_[kind];
  if (std::ranges::none_of(uses, [&](const Use& use) { return use.code.lock() == code; }))
    uses.push_back({knobs, code});
}

std::vector<plan::Knobs> Repertoire::knobs_of(const std::string& kind) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  std::vector<plan::Knobs> list;
  const auto found = uses_.find(kind);
  if (found == uses_.end()) return list;
  for (const Use& use : found->second) {
    if (!use.code.expired() && std::ranges::count(list, use.knobs) == 0) list.push_back(use.knobs);
  }
  return list;
}

}  // namespace opgraph::nvrtc
