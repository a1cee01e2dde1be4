#include "legacy/ragged.h"

#include <utility>

#include "core/data_type.h"
#include "core/error.h"
#include "core/layout.h"

namespace opgraph::legacy {
namespace {

/// The least that every attention kernel takes without padding.
constexpr int64_t kBlankHeadSize = 16;

/// Describes `packed` with its rows on axis 2. Returns whether they were on axis 3, as those of a transposed K are.
bool put_rows_first(Tensor& packed) {
  Dims dims = packed.get_dim();
  Dims strides = packed.get_stride();
  decline_unless(dims.size() == 4 && is_float(packed.get_data_type()), "tensor ", quote(packed.get_name()),
                 " is ragged, so it needs four dims and a float type");
  if (dims[3] == 1 || strides[3] <= strides[2]) return false;
  std::swap(dims[2], dims[3]);
  std::swap(strides[2], strides[3]);
  packed.set_dim(dims).set_stride(strides);
  return true;
}

TensorPtr transposed_if(bool should_transpose, Graph& graph, const TensorPtr& x) {
  return should_transpose ? graph.transpose(x, TransposeAttributes().set_permutation({0, 1, 3, 2})) : x;
}

TensorPtr row_counts(Graph& graph, const Tensor& packed) {
  const int64_t batch_size = packed.get_dim()[0];
  const TensorPtr given = packed.get_ragged_offset();
  require(given->get_volume() == batch_size + 1, ErrorCode::INVALID_VALUE, "the ragged offset of tensor ",
          quote(packed.get_name()), " has dims ", given->get_dim(), "; it needs ", batch_size + 1, " entries");
  const TensorPtr offsets = graph.reshape(given, ReshapeAttributes().set_dim({batch_size + 1, 1, 1, 1}));
  const auto from = [&](int64_t first) {
    return graph.slice(offsets, SliceAttributes().set_slices({{first, first + batch_size}}));
  };
  const auto apply = [&](PointwiseMode mode, const TensorPtr& a, const TensorPtr& b) {
    return graph.pointwise(a, b, PointwiseAttributes().set_mode(mode).set_compute_data_type(DataType::INT64));
  };
  const TensorPtr extents = apply(PointwiseMode::SUB, from(1), from(0));
  const TensorPtr counts = apply(PointwiseMode::DIV, extents, std::make_shared<Tensor>(packed.get_stride()[2]));
  TensorPtr capped = apply(PointwiseMode::MIN, counts, std::make_shared<Tensor>(packed.get_dim()[2]));
  capped->set_data_type(DataType::INT32);
  return capped;
}

TensorPtr copy_rows(Graph& graph, const TensorPtr& source, const Tensor& packed) {
  Dims dims = packed.get_dim();
  dims[3] = kBlankHeadSize;
  const TensorPtr blank =
      graph.pointwise(std::make_shared<Tensor>(0.0F), PointwiseAttributes().set_mode(PointwiseMode::IDENTITY));
  const DataType type = packed.get_data_type();
  blank->set_dim(dims).set_stride(row_major_strides(dims)).set_data_type(type);

  const TensorPtr counts = row_counts(graph, packed);
  SdpaAttributes diagonal;
  diagonal.set_name("ragged " + packed.get_name())
      .set_compute_data_type(arithmetic_type(type))
      .set_generate_stats(false);
  diagonal.set_padding_mask(true).set_seq_len_q(counts).set_seq_len_kv(counts);
  diagonal.set_diagonal_band_left_bound(1).set_diagonal_band_right_bound(0);
  TensorPtr copy = graph.sdpa(blank, blank, source, diagonal)[0];
  copy->set_data_type(type);
  return copy;
}

}  // namespace

TensorPtr unpack_ragged(Graph& graph, const TensorPtr& packed) {
  const bool is_transposed = put_rows_first(*packed);
  return transposed_if(is_transposed, graph, copy_rows(graph, packed, *packed));
}

void pack_ragged(Graph& graph, const TensorPtr& dense, Tensor packed) {
  const bool is_transposed = put_rows_first(packed);
  *copy_rows(graph, transposed_if(is_transposed, graph, dense), packed) = packed;
}

}  // namespace opgraph::legacy
