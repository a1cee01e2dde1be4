/* Runs a model that `opgraph.deploy` wrote, from C99 or any language that can call it: see docs/deploying.md. */
#ifndef OPGRAPH_C_API_H
#define OPGRAPH_C_API_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*, readability-identifier-naming) */

typedef struct opgraph_model opgraph_model;

/* An input or output, row-major. For a model on a GPU it may be in the host's memory or in that GPU's. */
typedef struct opgraph_buffer {
  const char* name;
  const void* data; /* that of an output is written */
  size_t byte_size;
} opgraph_buffer;

/* Reads NAME.plan.json and NAME.safetensors in `folder`, and computes once whatever depends on the weights alone.
 * `device` is "cpu", "cuda" or "cuda:N"; NULL is the current GPU if there is one, else the CPU. Gives NULL on failure.
 * Trust a plan file as you would a shared library: it holds native code. */
opgraph_model* opgraph_open(const char* folder, const char* name, const char* device);

/* Takes a buffer for each input and output, in any order, and returns 0 once the outputs are written. A call that is
 * refused writes nothing. Any number of threads may run one model at once. The model's header calls this for you. */
int opgraph_run(opgraph_model* model, const opgraph_buffer* buffers, size_t buffer_count);

/* No call may be running. NULL is ignored. */
void opgraph_close(opgraph_model* model);

/* Why this thread's last failed call failed, or "". The text lasts until its next failure. */
const char* opgraph_last_error(void);

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
