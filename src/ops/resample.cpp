#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kResample = {
    .tag = "RESAMPLE",
    .name = "resample",
    .inputs = {{"X"}},
    .outputs = {{"Y"}, maybe("Index")},
    .attributes = {required(choice("resampling_mode", ResampleMode::NOT_SET)),
                   choice("padding_mode", PaddingMode::NOT_SET), required(flag("generate_index", {})),
                   required(list("window")), required(list("stride")), list("pre_padding"), list("post_padding"),
                   list("window_denominators"), list("stride_denominators"), list("pre_padding_denominators"),
                   list("post_padding_denominators")},
};

}  // namespace opgraph::ops
