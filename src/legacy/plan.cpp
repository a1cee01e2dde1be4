// An execution plan, and its JSON: a plan file with the tag and the tensor ids.
#include "api/boundary.h"
#include "format/json.h"
#include "legacy/descriptor.h"
#include "legacy/listing.h"
#include "runtime/compilation.h"

namespace opgraph::legacy {
namespace {

void load_plan(PlanDescriptor& plan) {
  const format::Json json = format::parse(*plan.json, "execution plan");
  const format::Field root(json, "the execution plan");
  if (!json.is_object() || !json.contains("plan_file")) root.refuse("was not written by opgraph; build it again");
  auto listing = std::make_shared<Listing>(Listing{.argument_ids = root["tensor_ids"].integers()});
  const std::string file = root["plan_file"].text();
  api::rethrow(listing->graph.deserialize(plan.handle, std::vector<uint8_t>(file.begin(), file.end())));
  if (listing->argument_ids.size() != listing->graph.arguments().size()) {
    root["tensor_ids"].refuse("needs ", listing->graph.arguments().size(), " entries");
  }
  plan.tag = root["tag"].text();
  plan.choice = choose(listing, 0);
  plan.json.reset();
}

void build_plan(PlanDescriptor& plan) {
  const PlanChoice& listed = finalized<ConfigDescriptor>(plan.config, "the engine config").choice;
  api::rethrow(listed.listing->graph.build_plan_at_index(listed.index));
  plan.choice = choose(listed.listing, listed.index);  // a late refusal may have changed the notes
  plan.tag += plan.choice.name;
}

}  // namespace

void PlanDescriptor::complete() {
  json ? load_plan(*this) : build_plan(*this);
  workspace_byte_size = executable_of(choice).workspace_byte_size();
}

Status PlanDescriptor::to_json(std::string& text) const {
  return api::guarded(ErrorCode::INVALID_VALUE, [&] {
    finalized<PlanDescriptor>(this, "the plan");
    text = format::dump(
        {{"tag", tag}, {"tensor_ids", choice.listing->argument_ids}, {"plan_file", executable_of(choice).serialize()}});
  });
}

std::string PlanDescriptor::describe() const {
  std::string explanation;
  const bool is_explained =
      status.is_good() && choice.listing->graph.explain_plan_at_index(choice.index, explanation).is_good();
  return concat("execution plan ", tag, is_explained ? "\n" : "", explanation);
}

}  // namespace opgraph::legacy
