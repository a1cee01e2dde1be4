#include "engines/cudnn/descriptor.h"

#include <algorithm>

namespace opgraph::cudnn {
namespace {

std::vector<cudnnBackendDescriptor_t> raw_descriptors(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> raws(descriptors.size());
  std::ranges::transform(descriptors, raws.begin(), &Descriptor::raw);
  return raws;
}

}  // namespace

struct Descriptor::State {
  cudnnBackendDescriptor_t raw = nullptr;
  std::vector<Descriptor> kept;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (raw != nullptr) destroy_(raw);
  }

 private:
  decltype(&::cudnnBackendDestroyDescriptor) destroy_ = library().cudnnBackendDestroyDescriptor;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(library().cudnnBackendCreateDescriptor(type, &state_->raw), "create a descriptor");
}

cudnnBackendDescriptor_t Descriptor::raw() const { return state_->raw; }

Descriptor& Descriptor::set(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values) {
  check(library().cudnnBackendSetAttribute(raw(), name, type, static_cast<int64_t>(count), values), "set an attribute");
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& parts) {
  state_->kept.insert(state_->kept.end(), parts.begin(), parts.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), raw_descriptors(parts).data());
}

Descriptor& Descriptor::finalize(const char* action) {
  check(library().cudnnBackendFinalize(raw()), action);
  return *this;
}

int64_t Descriptor::get(Name name, cudnnBackendAttributeType_t type, int64_t capacity, void* values) const {
  int64_t count = 0;
  check(library().cudnnBackendGetAttribute(raw(), name, type, capacity, &count, values), "get an attribute");
  return count;
}

std::string Descriptor::get_text(Name name) const {
  std::string text(get(name, CUDNN_TYPE_CHAR, 0, nullptr), '\0');
  get(name, CUDNN_TYPE_CHAR, static_cast<int64_t>(text.size()), text.data());
  return text;
}

std::vector<Descriptor> Descriptor::get_parts(Name name, cudnnBackendDescriptorType_t type, int64_t capacity) const {
  std::vector<Descriptor> parts;
  if (capacity == 0) return parts;
  for (int64_t i = 0; i < capacity; ++i) parts.emplace_back(type).state_->kept.push_back(*this);
  const int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, raw_descriptors(parts).data());
  parts.erase(parts.begin() + std::min(count, capacity), parts.end());
  return parts;
}

}  // namespace opgraph::cudnn
