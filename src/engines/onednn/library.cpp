#include "engines/onednn/library.h"

#include <omp.h>

#include <future>

#include "core/error.h"
#include "core/parallel.h"

namespace opgraph::onednn {
namespace {

dnnl_data_type_t type_of(DataType type) { return type == DataType::BFLOAT16 ? dnnl_bf16 : dnnl_f32; }

template <class Create>
Descriptor descriptor_from(Create create) {
  return own(dnnl_primitive_desc_destroy, "finding a kernel", create);
}

#if DNNL_VERSION_MAJOR < 3
/// Version 2 describes the operation first, and the primitive from that.
template <class Operation, class... Parameters, class... Values>
Descriptor describe(dnnl_status_t (*initialise)(Operation*, Parameters...), const Attributes& attributes,
                    const Descriptor& forward, Values... values) {
  Operation operation;
  check(initialise(&operation, values...), "describing the operation");
  return descriptor_from(
      [&](auto* out) { return dnnl_primitive_desc_create(out, &operation, attributes.get(), cpu(), forward.get()); });
}

constexpr auto kMatmul = dnnl_matmul_desc_init;
constexpr auto kFprop = dnnl_dilated_convolution_forward_desc_init;
constexpr auto kDgrad = dnnl_dilated_convolution_backward_data_desc_init;
constexpr auto kWgrad = dnnl_dilated_convolution_backward_weights_desc_init;
#else
/// Only the gradients take a forward descriptor.
template <class Create, class Forward, class... Values>
Descriptor describe(Create create, const Attributes& attributes, const Forward& forward, Values... values) {
  return descriptor_from([&](auto* out) {
    if constexpr (std::is_null_pointer_v<Forward>) {
      return create(out, cpu(), values..., attributes.get());
    } else {
      return create(out, cpu(), values..., forward.get(), attributes.get());
    }
  });
}

constexpr auto kMatmul = dnnl_matmul_primitive_desc_create;
constexpr auto kFprop = dnnl_convolution_forward_primitive_desc_create;
constexpr auto kDgrad = dnnl_convolution_backward_data_primitive_desc_create;
constexpr auto kWgrad = dnnl_convolution_backward_weights_primitive_desc_create;
#endif

template <class Function, class Forward, class... Values>
Descriptor describe_convolution(Function function, const Attributes& attributes, const Forward& forward,
                                const Geometry& geometry, Values... values) {
  return describe(function, attributes, forward, values..., geometry.strides.data(), geometry.dilations.data(),
                  geometry.pre_padding.data(), geometry.post_padding.data());
}

}  // namespace

void check(dnnl_status_t status, std::string_view action) {
  if (status == dnnl_success) return;
  if (status == dnnl_unimplemented) decline("oneDNN has no kernel for these operands");
  fail(ErrorCode::GRAPH_EXECUTION_FAILED, "oneDNN gave status ", static_cast<int>(status), " while ", action);
}

// Never destroyed, since a kernel in a cache may outlive any static object.
dnnl_engine_t cpu() {
  static dnnl_engine_t engine = [] {
    dnnl_engine_t handle = nullptr;
    check(dnnl_engine_create(&handle, dnnl_cpu, 0), "opening the CPU");
    return handle;
  }();
  return engine;
}

// The value of each instruction set holds the bits of those that it includes.
bool has_bfloat16_products() {
  return (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_bf16) == dnnl_cpu_isa_avx512_core_bf16;
}

void with_threads(const std::function<void()>& action) {
  const auto run = [&] {
    struct Setting {
      int callers_count = omp_get_max_threads();
      ~Setting() { omp_set_num_threads(callers_count); }
    };
    const Setting restored;
    omp_set_num_threads(thread_count());
    action();
  };
  if (is_forked_child()) return std::async(std::launch::async, run).get();
  run();
}

#if DNNL_VERSION_MAJOR < 3
Layout::Layout(DataType type, const Dims& dims, const Dims& strides)
    : descriptor_(std::make_shared<dnnl_memory_desc_t>()) {
  const auto rank = static_cast<int>(dims.size());
  check(strides.empty()
            ? dnnl_memory_desc_init_by_tag(descriptor_.get(), rank, dims.data(), type_of(type), dnnl_format_tag_any)
            : dnnl_memory_desc_init_by_strides(descriptor_.get(), rank, dims.data(), type_of(type), strides.data()),
        "describing a tensor");
}

Layout::Layout(const_dnnl_primitive_desc_t descriptor, int argument)
    : descriptor_(std::make_shared<dnnl_memory_desc_t>(
          *dnnl_primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, argument))) {}
#else
Layout::Layout(DataType type, const Dims& dims, const Dims& strides)
    : descriptor_(own(dnnl_memory_desc_destroy, "describing a tensor", [&](auto* out) {
        const auto rank = static_cast<int>(dims.size());
        return strides.empty()
                   ? dnnl_memory_desc_create_with_tag(out, rank, dims.data(), type_of(type), dnnl_format_tag_any)
                   : dnnl_memory_desc_create_with_strides(out, rank, dims.data(), type_of(type), strides.data());
      })) {}

Layout::Layout(const_dnnl_primitive_desc_t descriptor, int argument)
    : descriptor_(own(dnnl_memory_desc_destroy, "reading a layout", [&](auto* out) {
        return dnnl_memory_desc_clone(out, dnnl_primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, argument));
      })) {}
#endif

Attributes make_attributes() {
  Attributes attributes = own(dnnl_primitive_attr_destroy, "making attributes", dnnl_primitive_attr_create);
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user), "setting the scratchpad");
  check(dnnl_primitive_attr_set_fpmath_mode(attributes.get(), dnnl_fpmath_mode_strict), "setting the arithmetic");
  return attributes;
}

Descriptor describe_reorder(const Layout& from, const Layout& to) {
  return descriptor_from([&](auto* out) {
    return dnnl_reorder_primitive_desc_create(out, from.get(), cpu(), to.get(), cpu(), make_attributes().get());
  });
}

Descriptor describe_matmul(const Layout& a, const Layout& b, const Layout* bias, const Layout& c,
                           const Attributes& attributes) {
  return describe(kMatmul, attributes, nullptr, a.get(), b.get(), bias == nullptr ? nullptr : bias->get(), c.get());
}

Descriptor describe_fprop(const Layout& x, const Layout& w, const Layout* bias, const Layout& y,
                          const Geometry& geometry, const Attributes& attributes) {
  return describe_convolution(kFprop, attributes, nullptr, geometry, dnnl_forward_training, dnnl_convolution_direct,
                              x.get(), w.get(), bias == nullptr ? nullptr : bias->get(), y.get());
}

Descriptor describe_dgrad(const Layout& x, const Layout& w, const Layout& y, const Geometry& geometry) {
  const Descriptor forward = describe_fprop(x, w, nullptr, y, geometry, make_attributes());
  return describe_convolution(kDgrad, make_attributes(), forward, geometry, dnnl_convolution_direct, x.get(), w.get(),
                              y.get());
}

Descriptor describe_wgrad(const Layout& x, const Layout& w, const Layout& y, const Geometry& geometry) {
  const Descriptor forward = describe_fprop(x, w, nullptr, y, geometry, make_attributes());
  return describe_convolution(kWgrad, make_attributes(), forward, geometry, dnnl_convolution_direct, x.get(), w.get(),
                              nullptr, y.get());
}

}  // namespace opgraph::onednn
