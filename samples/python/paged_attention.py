"""One decoding step over a paged cache: each sequence's keys and values lie in pages scattered through a pool."""

import torch

import opgraph
from common import DEVICE, check, randn

HEADS, KV_HEADS, HEAD_SIZE, PAGE_SIZE, PAGES_EACH = 8, 2, 64, 16, 8
LENGTHS = [100, 17, 128]
BATCH = len(LENGTHS)


def column(values: list[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device=DEVICE).view(-1, 1, 1, 1)


def main() -> None:
    q = randn(BATCH, HEADS, 1, HEAD_SIZE)
    k_pool, v_pool = (randn(BATCH * PAGES_EACH, KV_HEADS, PAGE_SIZE, HEAD_SIZE) for _ in range(2))
    table = torch.randperm(BATCH * PAGES_EACH, dtype=torch.int32, device=DEVICE).view(BATCH, 1, PAGES_EACH, 1)

    # This wrapper takes PyTorch tensors as examples, builds on leaving the block, and is then a function.
    q_lengths, kv_lengths = column([1] * BATCH), column(LENGTHS)
    types = {"io_data_type": torch.float16, "intermediate_data_type": torch.float32, "compute_data_type": torch.float32}
    with opgraph.Graph(handle="auto", **types) as attention:
        Out, _ = attention.sdpa(
            q,
            k_pool,
            v_pool,
            generate_stats=False,
            attn_scale=HEAD_SIZE**-0.5,
            use_padding_mask=True,
            seq_len_q=q_lengths,
            seq_len_kv=kv_lengths,
            paged_attention_k_table=table,
            paged_attention_v_table=table,
        )
        Out.set_output(True).set_dim(q.shape).set_stride(q.stride())
        inputs = [q, k_pool, v_pool, table, q_lengths, kv_lengths]
        attention.set_io_tuples(inputs, [Out])
    o = attention(*inputs)

    for index, length in enumerate(LENGTHS):
        k, v = (pool[table[index].flatten()].transpose(0, 1).flatten(1, 2)[:, :length] for pool in (k_pool, v_pool))
        want = torch.nn.functional.scaled_dot_product_attention(q[index].float(), k.float(), v.float(), enable_gqa=True)
        check(f"o of sequence {index}", o[index], want, 2e-3)


if __name__ == "__main__":
    main()
