#pragma once

#include <graph/opgraph.h>

#include <map>
#include <utility>
#include <vector>

#include "utils/array.h"

namespace samples {

/// Values for some of a graph's inputs. Each is stretched to its tensor's dims.
using Inputs = std::vector<std::pair<opgraph::TensorPtr, Array>>;

/// Memory on a handle's device for the arguments and the workspace of a built graph. The inputs that are not given
/// hold random numbers: between -1 and 1, or small integers. Outputs and workspace hold NaN.
class Data {
 public:
  Data(const opgraph::Graph& graph, const opgraph::Handle& handle, const Inputs& inputs = {})
      : Data(graph.arguments(), graph.get_autotune_workspace_size(), handle, inputs) {}
  Data(const std::vector<opgraph::Argument>& arguments, int64_t workspace_byte_size, const opgraph::Handle& handle,
       const Inputs& inputs);

  /// The variant pack.
  const opgraph::UidMap& pack() const { return pack_; }
  void* workspace() const { return workspace_.data(); }

  /// Reads an argument back.
  Array operator[](int64_t uid) const;
  Array operator[](const opgraph::TensorPtr& tensor) const { return (*this)[tensor->get_uid()]; }

 private:
  struct Slot {
    opgraph::Argument argument;
    opgraph::Buffer buffer;
  };

  std::map<int64_t, Slot> slots_;
  opgraph::UidMap pack_;
  opgraph::Buffer workspace_;
};

/// Between -1 and 1, and different on each call.
Array random_array(const Dims& dims);
/// Each element as `type` would hold it.
Array rounded(const Array& array, opgraph::DataType type);

}  // namespace samples
