// The reader of graph descriptions, through validation and back to text.
#include "findings.h"
#include "graph/graph.h"

using namespace opgraph;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Graph graph;
  if (!fuzz::is_accepted(graph.parse({data, data + size})) || !fuzz::is_accepted(graph.validate())) return 0;

  Graph copy;
  const std::string text = graph.print();
  Status status = copy.parse(text);
  if (status.is_good()) status = copy.validate();
  fuzz::insist(status.is_good(), "a valid graph's own description is refused: " + status.err_msg);
  return 0;
}
