#include "engines/nccl/engine.h"

#include "core/data_type.h"
#include "core/text.h"
#include "engines/nccl/library.h"
#include "graph/version.h"
#include "plan/collective_engine.h"

namespace opgraph::nccl {
namespace {

class NcclEngine final : public plan::CollectiveEngine {
 public:
  std::string_view name() const override { return "nccl"; }
  DeviceKind device_kind() const override { return DeviceKind::CUDA; }

  /// Planning does not load NCCL: a PyTorch that is imported later would be bound to that copy, and may need a newer.
  std::string version() const override {
    if (!SharedLibrary::find_loaded(kLibraryName)) return "loaded with a communicator";
    int code = 0;
    check(library().get_version(&code), "give its version");
    return version_text(code);
  }

 private:
  void review(const Collective& collective, plan::Offer& offer) const override {
    offer.is_in_place_safe = collective.kind == CollectiveKind::ALL_REDUCE;
    if (collective.kind != CollectiveKind::ALL_GATHER && is_16_bit_float(collective.type)) {
      offer.numerical_notes.insert(NumericalNote::REDUCED_PRECISION_REDUCTION);
    }
  }
};

}  // namespace

const plan::Engine& engine() {
  static const NcclEngine instance;
  return instance;
}

}  // namespace opgraph::nccl
