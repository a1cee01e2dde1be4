#include "attention/attention_trial.h"
#include "core/text.h"
#include "harness/problem.h"

namespace opgraph::testing {
namespace {

class Dice : public Random {
 public:
  using Random::Random;

  bool one_in(int64_t count) { return between(1, count) == 1; }
  std::string_view item(std::string_view list) { return pick(split_list(list)); }

  /// A length for each entry of the batch, with the extremes among them more often than by chance.
  std::string lengths(int64_t count, int64_t size) {
    std::vector<std::string> items;
    while (std::ssize(items) < count)
      items.push_back(concat(one_in(4) ? pick<int64_t>({0, 1, size}) : between(1, size)));
    return join(items, "x");
  }
};

}  // namespace

std::string random_attention(uint32_t seed, bool is_ordinary) {
  Dice dice(seed);
  std::vector<std::string> items;
  const auto sometimes = [&](int64_t count, const auto&... parts) {
    const bool happens = dice.one_in(count);
    if (happens) items.push_back(concat(parts...));
    return happens;
  };
  const auto always = [&](const auto&... parts) { items.push_back(concat(parts...)); };
  const auto head_size = [&] {
    return is_ordinary || dice.one_in(2) ? dice.pick<int64_t>({8, 16, 40, 64, 64, 72, 128, 128, 192, 256})
                                         : dice.between(1, dice.pick<int64_t>({20, 140, 520}));
  };

  const bool is_backward = sometimes(2, "backward");
  always("type=",
         dice.item(is_ordinary ? "HALF, BFLOAT16" : "HALF, HALF, BFLOAT16, FLOAT, FLOAT, DOUBLE, FP8_E4M3, FP8_E5M2"));
  const int64_t d = head_size();
  const int64_t dv = dice.one_in(3) ? head_size() : d;
  const int64_t longest = d + dv > 256 ? 140 : 300;
  const int64_t b = dice.between(1, 3);
  const int64_t hq = dice.pick<int64_t>({1, 2, 4, 6});
  const int64_t sq = dice.one_in(4) ? dice.pick<int64_t>({1, 1, 2, 5}) : dice.between(1, longest);
  const int64_t skv = dice.one_in(3) ? dice.pick<int64_t>({64, 128, 256}) : dice.between(1, sq < 8 ? 1500 : longest);
  const auto shared_heads = [&] { return dice.pick<int64_t>({hq, hq, 1, hq % 2 == 0 ? hq / 2 : hq}); };
  always("b=", b, ", hq=", hq, ", sq=", sq, ", skv=", skv, ", d=", d, ", dv=", dv);
  always("hk=", shared_heads());
  sometimes(5, "hv=", shared_heads());
  sometimes(2, "layout=", dice.item(is_ordinary ? "bshd, gaps" : "bshd, gaps, transposed"));
  sometimes(2, dice.item("host_scale, device_scale"));

  if (!is_ordinary && sometimes(2, "lq=", dice.lengths(b, sq))) {
    always("lkv=", dice.lengths(b, skv), ", nan_padding");
    sometimes(3, "ragged, offset_type=", dice.item("INT32, INT64"));
    if (!is_backward) sometimes(3, "page=", dice.pick<int64_t>({1, 4, 16, 64, 256, 24}));
  }
  sometimes(2, "right=", dice.one_in(3) ? dice.between(1, skv) : 0);
  sometimes(4, "left=", dice.between(1, skv));
  sometimes(3, "bottom_right");
  const Dims bias = {dice.pick<int64_t>({1, b}), dice.pick<int64_t>({1, hq}), dice.pick<int64_t>({1, sq, sq})};
  if (sometimes(4, "bias=", bias[0], 'x', bias[1], 'x', bias[2], 'x', skv)) {
    sometimes(3, "bias_type=FLOAT");
    sometimes(2, "hidden_row=0");
  }
  sometimes(6, "slopes");
  sometimes(6, "sink");
  sometimes(6, "modifier=", dice.item(is_ordinary ? "cap" : "cap, table"));
  if (sometimes(5, "dropout=0.", dice.between(1, 7))) {
    sometimes(2, "dump");
  } else if (!is_ordinary) {
    sometimes(6, "mask");
  }
  sometimes(2, is_backward ? "deterministic" : "stats");
  if (!is_ordinary) {
    for (const char* option : {"unaligned", "blocks", "extras"}) sometimes(4, option);
  }
  return join(items, ", ");
}

}  // namespace opgraph::testing
