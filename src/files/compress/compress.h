/* The compressor, as the rest of the program sees it. There is one for the whole process, so that
 * each version of a file is compressed once however many workers serve it. Any thread. */
#pragma once

#include "base/span.h"

enum { COMPRESS_FILE_MIN = 256, COMPRESS_FILE_MAX = 32 << 20 };

/* What a request that waits for the compressor shows in place of a mount. */
#define COMPRESS_MOUNT "the compressor"

/* Whether a file of this media type and size is worth an attempt. */
bool compress_gains(struct span media_type, uint64_t size);

struct compress_limits {
    size_t memory;  /* for compressed bodies; also the largest file, if below COMPRESS_FILE_MAX */
    double cpus;    /* that the process may use: the compressor takes up to a quarter */
    bool has_quota; /* `cpus` is a cgroup's quota, so a burst would freeze the workers too */
};

/* Without this call: 32 MiB, and one CPU with no quota. */
void compress_configure(const struct compress_limits *limits);

/* Since the process began, but for `held_bytes`. */
struct compress_totals {
    uint64_t cpu_ns;
    uint64_t quick_forms, better_forms, siblings_checked;
    uint64_t held_bytes;
};

struct compress_totals compress_totals(void);

/* One finished job, for the trace. */
struct compress_span {
    uint64_t start, duration;
    const char *name; /* a literal */
    unsigned thread;
};

enum { COMPRESS_SPANS_MAX = 256 };

/* Copies the newest, oldest first, and returns how many. */
size_t compress_spans(struct compress_span spans[COMPRESS_SPANS_MAX]);
