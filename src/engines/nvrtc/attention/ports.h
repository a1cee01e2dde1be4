// The ports of an attention node as the types of kernels/attention_tensors.cuh.
#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/attention/problem.h"

namespace opgraph::nvrtc::attention {

/// A member of the generated Problem.
struct Member {
  std::string type;
  std::string name;
  std::string initializer;  ///< in terms of an entry's parameters
};

/// One for each port, in lower case, then `capture_0` and so on. Offsets and page tables are part of their tensors.
std::vector<Member> port_members(const Problem& problem, Sizes& sizes);

/// The parameter of an entry for one of the piece's arguments.
std::string parameter_declaration(const Problem& problem, ir::ValueId id);

/// Whether a value's rows reach shared memory by asynchronous copies.
bool is_copied_directly(const Problem& problem, const ir::Value& value);

}  // namespace opgraph::nvrtc::attention
