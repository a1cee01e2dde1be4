#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kMoeGroupedMatmul = {
    .tag = "MOE_GROUPED_MATMUL",
    .name = "moe_grouped_matmul",
    .inputs = {{"Token"}, {"Weight"}, {"FirstTokenOffset"}, maybe("TokenIndex"), maybe("TokenKs")},
    .outputs = {{"Output"}},
    .attributes = {required(choice("mode", MoeGroupedMatmulMode::NONE)), integer("top_k", 0)},
};

const ir::Op kMoeGroupedMatmulBackward = {
    .tag = "MOE_GROUPED_MATMUL_BWD",
    .name = "moe_grouped_matmul_bwd",
    .inputs = {{"DOutput"}, {"Token"}, {"FirstTokenOffset"}},
    .outputs = {{"DWeight"}},
};

}  // namespace opgraph::ops
