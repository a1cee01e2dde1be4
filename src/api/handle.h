// What a public Handle or DeviceProperties stands for.
#pragma once

#include "graph/handle.h"
#include "runtime/device.h"

namespace opgraph {

struct HandleAccess {
  /// As of this moment.
  static runtime::Queue queue(const Handle& handle);
  /// Null if there is none. Fails if it could not be made.
  static const ProcessGroup* group(const Communicator& communicator);
  /// Fails if the device is not there.
  static Device device(const Handle& handle);
  /// Fails unless the properties were built or deserialized.
  static Device device(const DeviceProperties& properties);
};

}  // namespace opgraph
