/* Ranks the causes of an incident, and puts the evidence for each into words. */
#pragma once

#include "observe/history/coverage.h"
#include "observe/history/details.h"

/* What is known about a period. */
struct evidence {
    struct sample sum;
    struct sample before; /* the calm seconds before it; no requests if there were none */
    int64_t before_ms;    /* how long those were in all */
    struct details details;
    struct gap outage; /* the longest in the period; whole.until is 0 without one */
};

uint64_t total_slow_time(const struct sample *sum);
/* The one with the most slow time; WHY_UNKNOWN if none has any. */
enum why_cause main_cause(const struct sample *sum);
/* Fills `causes` with those that are worth telling, greatest first, and returns how many. */
size_t rank_causes(const struct sample *sum, enum why_cause causes[WHY_COUNT]);
/* Whether the requests with that wait were slow for one of the ranked causes. */
bool wait_is_explained(const struct sample *sum, enum waited_for kind);
uint64_t requests_of_causes(const struct sample *sum);

/* Each of these appends plain text. */
void explain_summary(enum why_cause cause, const struct sample *sum, struct buffer *out);
void explain_outage(const struct gap *outage, struct buffer *out);
void explain_headline(const struct evidence *evidence, uint64_t slow_requests, struct buffer *out);
void explain_evidence(enum why_cause cause, const struct evidence *evidence, struct buffer *out);
const char *explain_advice(enum why_cause cause, const struct evidence *evidence);

enum { RULED_OUT_MAX = 8 };

/* Fills `phrases` with what the evidence speaks against, and returns how many. */
size_t explain_ruled_out(const struct evidence *evidence, const char *phrases[RULED_OUT_MAX]);
