// Each kind of operation as a row of the op table.
#include <algorithm>
#include <bit>

#include "core/hash.h"
#include "legacy/descriptor.h"
#include "legacy/translate.h"
#include "ops/rows.h"

namespace opgraph::legacy {
namespace {

struct Signature {
  std::string_view tag;
  const ir::Op* op = nullptr;
  DescriptorType settings = DescriptorType::NOT_SET;
  /// "PORT=role". A port takes the first of its roles that is given. Ports that the op lacks are skipped.
  std::string_view wires;
};

constexpr std::string_view kNormWires =
    "X=x, SCALE=scale, BIAS=bias, EPSILON=epsilon, MEAN=savedMean, INV_VARIANCE=savedInvVar, Y=y, DY=dy, DX=dx, "
    "DSCALE=dScale, DBIAS=dBias, Dscale=dScale, Dbias=dBias, MOMENTUM=expDecayFactor, "
    "PREV_RUNNING_MEAN=prevRunningMean, PREV_RUNNING_VAR=prevRunningVar, NEXT_RUNNING_MEAN=nextRunningMean, "
    "NEXT_RUNNING_VAR=nextRunningVar, SUM=sum, SQ_SUM=sqSum, ACCUM_COUNT=accumCount, EQ_SCALE=eqScale, "
    "EQ_BIAS=eqBias, EQ_SCALE_DY=eqDyScale, EQ_SCALE_X=eqXScale";

Signature pointwise_signature(const OperationDescriptor& operation) {
  const auto& settings = finalized<SettingsDescriptor>(operation.settings, "the POINTWISE_DESCRIPTOR");
  const std::string_view mode = name_of(static_cast<PointwiseMode>(settings.integer("mode")));
  return {mode, &ops::kPointwise, DescriptorType::POINTWISE_DESCRIPTOR,
          mode.ends_with("_BWD") ? "IN_0=dy, IN_1=x, OUT_0=dx" : "IN_0=x, IN_1=b, IN_2=t, OUT_0=y"};
}

const ir::Op* norm_op(const OperationDescriptor& operation, bool is_forward) {
  using namespace ops;
  require_known(operation.norm_mode, "the normalization mode");
  if (is_forward) require_known(operation.phase, "the phase of the forward norm");
  switch (operation.norm_mode) {
    case NormMode::LAYER_NORM:
      return is_forward ? &kLayerNorm : &kLayerNormBackward;
    case NormMode::INSTANCE_NORM:
      return is_forward ? &kInstanceNorm : &kInstanceNormBackward;
    case NormMode::RMS_NORM:
      return is_forward ? &kRmsNorm : &kRmsNormBackward;
    case NormMode::ADA_LAYER_NORM:
      return is_forward ? &kAdaLayerNorm : &kAdaLayerNormBackward;
    case NormMode::BATCH_NORM:
      if (!is_forward) return &kBatchNormBackward;
      return operation.phase == NormFwdPhase::TRAINING ? &kBatchNorm : &kBatchNormInference;
    default:
      decline("no descriptor gives GROUP_NORM its number of groups; use Graph::group_norm");
  }
}

Signature signature_of(const OperationDescriptor& operation) {
  using namespace ops;
  using enum DescriptorType;
  require_known(operation.kind, "the kind of operation");
  switch (operation.kind) {
    case OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return {"ConvFwd", &kConvFprop, CONVOLUTION_DESCRIPTOR, "X=x, W=w, Y=y"};
    case OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return {"ConvBwdData", &kConvDgrad, CONVOLUTION_DESCRIPTOR, "DY=dy, DY=y, W=w, DX=dx, DX=x"};
    case OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return {"ConvBwdFilter", &kConvWgrad, CONVOLUTION_DESCRIPTOR, "DY=dy, DY=y, X=x, DW=dw, DW=w"};
    case OPERATION_POINTWISE_DESCRIPTOR:
      return pointwise_signature(operation);
    case OPERATION_MATMUL_DESCRIPTOR:
      return {"Matmul", &kMatmul, MATMUL_DESCRIPTOR,
              "A=aMat, B=bMat, C=cMat, M_override=mOverride, N_override=nOverride, K_override=kOverride"};
    case OPERATION_REDUCTION_DESCRIPTOR:
      return {"Reduction", &kReduction, REDUCTION_DESCRIPTOR, "X=x, Y=y"};
    case OPERATION_GEN_STATS_DESCRIPTOR:
      return {"GenStats", &kGenstats, NOT_SET, kNormWires};
    case OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR:
      decline_unless(operation.phase != NormFwdPhase::INFERENCE, "BNFinalize has only the mode for training");
      return {"BNFinalize", &kBnFinalize, NOT_SET, kNormWires};
    case OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR:
      return {"Dgrad_Drelu_BN_Bwd", &kDbnWeight, NOT_SET, kNormWires};
    case OPERATION_NORM_FORWARD_DESCRIPTOR:
      return {"Norm_Fwd", norm_op(operation, true), NOT_SET, kNormWires};
    case OPERATION_NORM_BACKWARD_DESCRIPTOR:
      return {"Norm_Bwd", norm_op(operation, false), NOT_SET, kNormWires};
    case OPERATION_RESAMPLE_FWD_DESCRIPTOR:
      return {"Resample_fwd", &kResample, RESAMPLE_DESCRIPTOR, "X=x, Y=y, Index=idx"};
    case OPERATION_RESAMPLE_BWD_DESCRIPTOR:
      return {"Resample_bwd", &kResampleBackward, RESAMPLE_DESCRIPTOR, "DY=dy, X=x, Index=idx, DX=dx"};
    case OPERATION_RESHAPE_DESCRIPTOR:
      return {"Reshape", &kReshape, NOT_SET, "X=x, Y=y"};
    case OPERATION_RNG_DESCRIPTOR:
      return {"Rng", &kRng, RNG_DESCRIPTOR, "Seed=seed, Offset=offset, Y=y"};
    case OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR:
      return {"PagedCacheLoad", &kPagedCacheLoad, NOT_SET,
              "container=container, pageTable=pageTable, seqLen=sequence, yOut=y"};
    default:
      decline("the builders have no operation for ", operation.kind, "; see whether the graph interface has one");
  }
}

/// Returns the descriptor of the first port's tensor.
DescriptorPtr connect_ports(const OperationDescriptor& operation, std::string_view wires,
                            const std::vector<ir::Port>& ports, std::map<PortName, TensorPtr>& connected) {
  DescriptorPtr first;
  for (const ir::Port& port : ports) {
    std::vector<std::string> roles;
    for (const std::string_view wire : split_list(wires)) {
      if (wire.starts_with(concat(port.name, '='))) roles.emplace_back(wire.substr(port.name.size() + 1));
    }
    const auto role = std::ranges::find_if(roles, [&](const auto& name) { return operation.tensors.contains(name); });
    if (role == roles.end()) {
      require(port.is_optional, ErrorCode::ATTRIBUTE_NOT_SET, operation.tag, " needs its tensor ", join(roles, " or "));
      continue;
    }
    const DescriptorPtr& given = operation.tensors.at(*role);
    const auto& descriptor = finalized<TensorDescriptor>(given, concat("tensor ", *role, " of ", operation.tag));
    connected[port.name] = std::make_shared<Tensor>(descriptor.tensor);
    if (!first) first = given;
  }
  return first;
}

/// The attributes that the operation's own setters decide.
void add_attributes(const OperationDescriptor& operation, Attributes& node) {
  const auto offer = [&](const char* key, const Attributes::Value& value) {
    if (std::ranges::count(operation.op->attributes, key, &ir::AttributeSpec::name) > 0) node.values[key] = value;
  };
  offer("forward_phase", static_cast<int64_t>(operation.phase));
  offer("reshape_mode", static_cast<int64_t>(operation.reshape_mode));
  offer("generate_index", node.outputs.contains("Index"));
  offer("has_dbias", node.outputs.contains("Dbias"));
  if (operation.seed && !node.inputs.contains("Seed")) offer("seed", *operation.seed);
}

/// A DOUBLE epsilon, which is usual, must not make the whole norm compute in DOUBLE.
DataType default_compute_type(const TensorDescriptor& output) {
  return output.tensor.get_data_type() == DataType::DOUBLE ? DataType::DOUBLE : DataType::FLOAT;
}

Integers features_of(const OperationDescriptor& operation) {
  Integers features = {static_cast<int64_t>(operation.kind)};
  for (const auto* ports : {&operation.node.inputs, &operation.node.outputs}) {
    for (const auto& [port, tensor] : *ports) {
      for (const int64_t size : tensor->get_dim()) features.push_back(size);
      for (const int64_t stride : tensor->get_stride()) features.push_back(stride);
    }
  }
  features.push_back(std::bit_cast<int64_t>(hash_bytes(operation.describe())));
  return features;
}

}  // namespace

void OperationDescriptor::connect(const char* role, const DescriptorPtr& tensor) { tensors[role] = tensor; }

void OperationDescriptor::complete() {
  const Signature signature = signature_of(*this);
  op = signature.op;
  tag = signature.tag;
  if (signature.settings != DescriptorType::NOT_SET) {
    const auto& given = finalized<SettingsDescriptor>(settings, concat("the ", signature.settings, " of ", tag));
    require(given.kind == signature.settings, ErrorCode::INVALID_VALUE, tag, " needs a ", signature.settings,
            ", not a ", given.kind);
    node = given.attributes;
  }
  node.name = tag;
  connect_ports(*this, signature.wires, op->inputs, node.inputs);
  output = connect_ports(*this, signature.wires, op->outputs, node.outputs);
  for (const DescriptorPtr& peer : peers) {
    node.extra_inputs.push_back(std::make_shared<Tensor>(finalized<TensorDescriptor>(peer, "a peer tensor").tensor));
  }
  if (node.compute_data_type == DataType::NOT_SET) node.compute_data_type = compute_type;
  if (node.compute_data_type == DataType::NOT_SET) {
    node.compute_data_type = default_compute_type(finalized<TensorDescriptor>(output, "the output"));
  }
  require_known(node.compute_data_type, "the compute type of " + tag);
  add_attributes(*this, node);
  check_alone(*this);
  features = features_of(*this);
}

std::string OperationDescriptor::describe() const {
  if (op == nullptr) return concat(kind);
  return concat(op->name, ", alpha ", alpha, ", alpha2 ", alpha2, ", beta ", beta, ' ', node.print());
}

}  // namespace opgraph::legacy
