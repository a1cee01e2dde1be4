#include "engines/mpi/engine.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "engines/mpi/library.h"
#include "plan/collective_engine.h"

namespace opgraph::mpi {
namespace {

class MpiEngine final : public plan::CollectiveEngine {
 public:
  std::string_view name() const override { return "mpi"; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }

  /// The library comes with the communicator, so a graph is planned and saved without it.
  std::string version() const override {
    const std::vector<Library> libraries = loaded_libraries();
    return libraries.empty() ? "loaded with a communicator" : libraries.front().version();
  }

 private:
  void review(const Collective& collective, plan::Offer& /*offer*/) const override {
    constexpr int kMostElements = std::numeric_limits<int>::max();
    const int64_t count = std::min(collective.input_size, collective.output_size);
    decline_unless(count <= kMostElements, "each rank's part has ", count, " elements; the most is ", kMostElements);
  }
};

}  // namespace

const plan::Engine& engine() {
  static const MpiEngine instance;
  return instance;
}

}  // namespace opgraph::mpi
