#include "engines/nvrtc/attention/modifier.h"

#include <algorithm>
#include <array>

#include "engines/nvrtc/emitter.h"

namespace opgraph::nvrtc::attention {
namespace {

std::string read(const fusion::Instruction& instruction) {
  if (instruction.opcode == fusion::Opcode::INDEX) {
    constexpr std::array kIndices = {"query.batch_idx", "query.head_idx", "query.idx", "key_idx"};
    std::string sum = concat(instruction.offset);
    for (size_t axis = 0; axis < instruction.strides.size(); ++axis) {
      if (instruction.strides[axis] != 0) sum += concat(" + ", instruction.strides[axis], " * ", kIndices.at(axis));
    }
    return sum;
  }
  if (instruction.argument == ops::kScoreIn) return "score";
  if (instruction.argument == ops::kGradientIn) return "gradient";
  return concat("capture_", instruction.argument - ops::kFirstCapture, "(query, key_idx)");
}

/// The body of a function that returns the argument `result` of `loop`, or `otherwise` if the loop does not make it.
void write_body(Source& source, const fusion::Loop& loop, ops::ModifierUid result, std::string_view otherwise) {
  const auto store = std::ranges::find_if(loop.body, [&](const fusion::Instruction& instruction) {
    return instruction.opcode == fusion::Opcode::STORE && instruction.argument == result;
  });
  if (store == loop.body.end()) {
    source.line("return ", otherwise, ';');
    return;
  }
  emit_instructions(source, loop, dependencies(loop, {static_cast<int>(store - loop.body.begin())}),
                    {.read = [&](int idx) { return read(loop.body[idx]); },
                     .write = [](int /*idx*/, const std::string& value) { return concat("return ", value, ';'); }});
}

}  // namespace

void write_modifiers(Source& source, const Problem& problem) {
  const ir::Node& node = problem.node;
  const fusion::Loop loop =
      node.subgraph ? fusion::make_loop(ops::placed_modifier(problem.piece, node)) : fusion::Loop{};
  source.line();
  source.open("Real modify_score(Real score, Row query, int key_idx) const");
  write_body(source, loop, ops::kScoreOut, "score");
  source.close();
  source.line();
  source.open("Real modify_gradient(Real gradient, Real score, Row query, int key_idx) const");
  write_body(source, loop, ops::kGradientOut, "gradient");
  source.close();
}

}  // namespace opgraph::nvrtc::attention
