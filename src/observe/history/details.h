/* Who and what had a sample's slow time, in fixed memory whatever clients send. */
#pragma once

#include "observe/history/sample.h"

enum { RANKING_ENTRIES = 12, DETAIL_TEXT_MAX = 200, SLOWEST_KEPT = 3 };

/* A culprit is the path of a request that held up the loop. */
enum ranking_of { OF_PATHS, OF_CLIENTS, OF_MOUNTS, OF_CALLBACKS, OF_CULPRITS, OF_COUNT };

extern const char *const ranking_names[OF_COUNT];

/* The names with the most slow time. Paths that do not fit are joined under their folder, whose
 * name ends in a star. Failing that, a new name replaces the one with the least time. */
struct ranking {
    size_t count;
    struct ranking_entry {
        double requests; /* an estimate where the requests were sampled */
        uint64_t us;
        char name[DETAIL_TEXT_MAX];
    } entries[RANKING_ENTRIES + 1]; /* the last is for a newcomer, until room is made */
};

void ranking_add(struct ranking *ranking, enum ranking_of of, const char *name, double requests,
                 uint64_t us);
/* Puts the most slow time first. */
void ranking_sort(struct ranking *ranking);
/* For showing: joins paths until about `wanted` are left, sorts, and drops what is negligible. */
void ranking_condense(struct ranking *ranking, enum ranking_of of, size_t wanted);

enum stage {
    STAGE_HANDSHAKE,
    STAGE_LOOP,
    STAGE_POOL,
    STAGE_DISK,
    STAGE_HANDLER,
    STAGE_SEND,
    STAGE_CLIENT,
    STAGE_COUNT
};

extern const char *const stage_names[STAGE_COUNT];

struct slowest {
    size_t count;
    struct slow_record {
        int64_t arrived;
        uint64_t us, stage_us[STAGE_COUNT];
        enum waited_for waited_for;
        int status; /* 0 if it was still waiting */
        char path[DETAIL_TEXT_MAX], host[DETAIL_TEXT_MAX], mount[DETAIL_TEXT_MAX];
        char client[DETAIL_TEXT_MAX];
    } records[SLOWEST_KEPT]; /* the longest wait first */
};

/* A later record of a request replaces the one from when it was still waiting. */
void slowest_add(struct slowest *slowest, const struct slow_record *record);

/* All zeros is empty. */
struct details {
    struct wait_details {
        struct ranking rankings[OF_COUNT];
        struct slowest slowest;
    } waits[FOR_COUNT];
};

void wait_details_add(struct wait_details *sum, const struct wait_details *part);
void details_add(struct details *sum, const struct details *part);
/* Touches only what was used. */
void wait_details_clear(struct wait_details *details);
void details_clear(struct details *details);

static inline const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

/* Copies any bytes as valid UTF-8 without control characters, cut to fit. */
void detail_text(char out[DETAIL_TEXT_MAX], const char *text);
