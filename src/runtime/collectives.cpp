#include "runtime/collectives.h"

#include <algorithm>

#include "core/error.h"
#include "plan/explain.h"
#include "runtime/platform.h"

namespace opgraph::runtime {
namespace {

/// A group of no particular size.
class StandIn final : public ProcessGroup {
 public:
  explicit StandIn(DeviceKind kind) : ProcessGroup({.size = 0, .device_kind = kind}) {}

  void run(const Collective& collective, const void* input, void* output, void* stream) const override {
    const int64_t total = byte_size(collective.type, collective.output_size);
    const int64_t part = std::min(total, byte_size(collective.type, collective.input_size));
    for (int64_t done = 0; done < total && input != output; done += part) {
      platform(seat().device_kind).copy(stream, static_cast<std::byte*>(output) + done, input, part);
    }
  }
};

const ProcessGroup* stand_in(DeviceKind kind) {
  static const StandIn cpu(DeviceKind::CPU);
  static const StandIn gpu(DeviceKind::CUDA);
  return kind == DeviceKind::CUDA ? &gpu : &cpu;
}

std::string collective_label(const ir::Node& node) {
  return concat(plan::operation_name(node), node.name.empty() ? "" : ' ' + quote(node.name));
}

}  // namespace

void check_group(const ir::Node& node, const Queue& queue) {
  using enum ErrorCode;
  if (queue.group == stand_in(queue.kind)) return;
  const auto library = [](DeviceKind kind) { return kind == DeviceKind::CUDA ? "NCCL" : "MPI"; };
  if (queue.group == nullptr) {
    fail(HANDLE_ERROR, collective_label(node), ": the handle has no communicator; give it one of ",
         library(queue.kind));
  }
  const ProcessGroup::Seat& seat = queue.group->seat();
  if (seat.device_kind != queue.kind || seat.device_index != queue.device_index) {
    fail(HANDLE_ERROR, collective_label(node), ": the handle is for ",
         Device{.kind = queue.kind, .index = queue.device_index}.label(), " but its ", library(seat.device_kind),
         " communicator is for ", Device{.kind = seat.device_kind, .index = seat.device_index}.label());
  }
  if (const auto stated = node.get_or<int64_t>("world_size", seat.size); stated != seat.size) {
    fail(HANDLE_ERROR, collective_label(node), ": its world_size is ", stated, " but the communicator's size is ",
         seat.size, "; they must be equal");
  }
}

Queue rehearsal(Queue queue) {
  queue.group = stand_in(queue.kind);
  return queue;
}

}  // namespace opgraph::runtime
