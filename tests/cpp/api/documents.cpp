// The messages about the small documents: a tensor, attributes, a device, errata and a plan of the v0.x builders.
#include <graph/compat/legacy/backend.h>

#include "api/fixtures.h"
#include "service/sandbox.h"

namespace opgraph::api_tests {

TEST_CASE("an empty document is named", "[api]") {
  CHECK(Tensor().parse("").err_msg == "the tensor is empty");
  CHECK(PointwiseAttributes().parse("").err_msg == "the attribute object is empty");
  CHECK(DeviceProperties().deserialize(std::vector<uint8_t>()).err_msg == "the device description is empty");
  bool is_matched = false;
  CHECK(legacy::match_errata("", "", nullptr, is_matched).err_msg == "the list of errata is empty");
  legacy::PlanDescriptor plan;
  plan.json = "";
  plan.finalize();
  CHECK(plan.status.err_msg == "the execution plan is empty");
}

TEST_CASE("an errata file that cannot be read is not taken for an empty one", "[api]") {
  const testing::Folder folder;
  std::string json;
  check_refusal(legacy::read_errata(folder.path(), json), ErrorCode::INVALID_VALUE,
                "the errata file \"" + folder.path().string() + "\" could not be read: ");
}

}  // namespace opgraph::api_tests
