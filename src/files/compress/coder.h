/* Brotli, zstd and gzip, in both directions, behind one streaming call. Any thread. */
#pragma once

#include "base/whole_file.h"
#include "http/syntax/codings.h"

enum effort { EFFORT_LEAST, EFFORT_QUICK, EFFORT_GOOD, EFFORT_BEST, EFFORT_COUNT };

struct coder;

/* Output goes to `take`, a piece at a time. `size` is that of the whole input. These return NULL
 * without memory. */
struct coder *encoder_new(enum coding coding, enum effort effort, uint64_t size, chunk_fn *take,
                          void *arg);
/* Accepts only what browsers do: one gzip member, and a zstd window of at most 8 MiB. */
struct coder *decoder_new(enum coding coding, chunk_fn *take, void *arg);

/* These return 0; -EBADMSG for input that is damaged, cut short or followed by more; -ENOMEM; or
 * the error from `take`. coder_write is a chunk_fn, so coders can be chained. */
int coder_write(struct span input, void *coder);
int coder_finish(struct coder *coder);

/* NULL is allowed. */
void coder_free(struct coder *coder);
