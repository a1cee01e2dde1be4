// oneDNN's C interface, with owners for its objects. The differences between versions 2 and 3 end here.
#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

#include "core/layout.h"
#include "graph/types.h"

namespace opgraph::onednn {

/// Fails, naming what was being done, unless the status is a success.
void check(dnnl_status_t status, std::string_view action);

/// An object that `create(&handle)` makes and `destroy` ends.
template <class Object, class Create>
std::shared_ptr<Object> own(dnnl_status_t (*destroy)(Object*), std::string_view action, Create create) {
  Object* handle = nullptr;
  check(create(&handle), action);
  return {handle, destroy};
}

dnnl_engine_t cpu();
/// Whether the processor multiplies BFLOAT16 itself.
bool has_bfloat16_products();

/// Runs `action` with the number of threads that primitives are made for. In a forked child, whose own OpenMP team is
/// gone, that is on a new thread, which starts a new team.
void with_threads(const std::function<void()>& action);

/// A memory descriptor.
class Layout {
 public:
  /// With no strides, the primitive chooses.
  Layout(DataType type, const Dims& dims, const Dims& strides);
  /// Of one argument of a primitive.
  Layout(const_dnnl_primitive_desc_t descriptor, int argument);

  const auto* get() const { return descriptor_.get(); }
  int64_t byte_size() const { return static_cast<int64_t>(dnnl_memory_desc_get_size(get())); }
  bool operator==(const Layout& other) const { return dnnl_memory_desc_equal(get(), other.get()) != 0; }

 private:
  std::shared_ptr<std::remove_pointer_t<dnnl_memory_desc_t>> descriptor_;
};

using Attributes = std::shared_ptr<dnnl_primitive_attr>;
using Descriptor = std::shared_ptr<dnnl_primitive_desc>;

/// Strict arithmetic, and a scratchpad that the caller provides.
Attributes make_attributes();

/// The geometry of a convolution. A dilation of 0 is none.
struct Geometry {
  Dims strides, dilations, pre_padding, post_padding;
};

// A bias may be null. The gradients take the layouts of the forward convolution.
Descriptor describe_reorder(const Layout& from, const Layout& to);
Descriptor describe_matmul(const Layout& a, const Layout& b, const Layout* bias, const Layout& c,
                           const Attributes& attributes);
Descriptor describe_fprop(const Layout& x, const Layout& w, const Layout* bias, const Layout& y,
                          const Geometry& geometry, const Attributes& attributes);
Descriptor describe_dgrad(const Layout& x, const Layout& w, const Layout& y, const Geometry& geometry);
Descriptor describe_wgrad(const Layout& x, const Layout& w, const Layout& y, const Geometry& geometry);

}  // namespace opgraph::onednn
