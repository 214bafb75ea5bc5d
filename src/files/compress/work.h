/* What the compressor's threads do. Each call streams its input in small pieces, and paces `job`
 * between them. An int result is 0 or -errno. */
#pragma once

#include "files/compress/body.h"
#include "files/compress/coder.h"
#include "files/compress/input.h"
#include "files/compress/queue.h"

/* `body` receives NULL if it would save too little. `digest` receives a hash of the source. */
int work_compress(struct compress_job *job, struct input *source, enum coding coding,
                  enum effort effort, struct body **body, uint64_t *digest);
/* The same hash, alone. */
int work_digest(struct compress_job *job, struct input *source, uint64_t *digest);

/* Unpacks `quick` and packs it again, so it needs no disk. `better` receives NULL unless it is
 * smaller. */
int work_improve(struct compress_job *job, const struct body *quick, uint64_t source_size,
                 enum coding coding, enum effort effort, struct body **better);

/* Whether the sibling unpacks to exactly the source. It stops at the first difference, and so
 * never unpacks more than the source's size. */
int work_verify(struct compress_job *job, struct input *source, struct input *sibling,
                enum coding coding, bool *matches);
