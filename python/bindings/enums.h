// The enumerations are subclasses of Python's own enum.Enum. pybind11's would each take seconds to compile.
#pragma once

#include <pybind11/pybind11.h>

#include "graph/types.h"

/// Each one's type, its name in Python, and an enumerator that the frontend leaves out of Python.
#define OPGRAPH_FOR_EACH_ENUM(X)                                \
  X(AttentionImplementation, "attention_implementation", "")    \
  X(BehaviorNote, "behavior_note", "NOT_SET")                   \
  X(BuildPlanPolicy, "build_plan_policy", "")                   \
  X(ConvolutionMode, "convolution_mode", "NOT_SET")             \
  X(DataType, "data_type", "")                                  \
  X(DiagonalAlignment, "diagonal_alignment", "")                \
  X(HeurMode, "heur_mode", "")                                  \
  X(KnobType, "knob_type", "")                                  \
  X(MoeGroupedMatmulMode, "moe_grouped_matmul_mode", "NOT_SET") \
  X(NormFwdPhase, "norm_forward_phase", "")                     \
  X(NumericalNote, "numerical_note", "NOT_SET")                 \
  X(PaddingMode, "padding_mode", "")                            \
  X(PointwiseMode, "pointwise_mode", "NOT_SET")                 \
  X(ReductionMode, "reduction_mode", "")                        \
  X(ResampleMode, "resample_mode", "NOT_SET")                   \
  X(ReshapeMode, "reshape_mode", "NOT_SET")                     \
  X(RngDistribution, "rng_distribution", "NOT_SET")             \
  X(ScalarType, "scalar_type", "")                              \
  X(ScatterMode, "scatter_mode", "")                            \
  X(TensorReordering, "tensor_reordering", "")

namespace opgraph::python {

/// Set when the module is loaded, and never released.
template <class Enum>
inline pybind11::handle enum_class;

}  // namespace opgraph::python

#define OPGRAPH_ENUM_CASTER(Enum, python_name, hidden)                                            \
  template <>                                                                                     \
  struct pybind11::detail::type_caster<opgraph::Enum> {                                           \
    PYBIND11_TYPE_CASTER(opgraph::Enum, const_name(python_name));                                 \
    bool load(handle member, bool /*may_convert*/) {                                              \
      if (!isinstance(member, opgraph::python::enum_class<opgraph::Enum>)) return false;          \
      value = static_cast<opgraph::Enum>(member.attr("_value_").cast<int>());                     \
      return true;                                                                                \
    }                                                                                             \
    static handle cast(opgraph::Enum member, return_value_policy /*policy*/, handle /*parent*/) { \
      return opgraph::python::enum_class<opgraph::Enum>(static_cast<int>(member)).release();      \
    }                                                                                             \
  };

OPGRAPH_FOR_EACH_ENUM(OPGRAPH_ENUM_CASTER)
