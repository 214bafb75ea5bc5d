/* Dividing a stall's time among its causes. */
#include "base/bounds.h"
#include "loop/meter/stall.h"

/* Of the time that it could run, a thread that shares its CPU with two others gets a third. */
enum { FAIR_SHARE_PERCENT = 30 };

const char *stall_cause_name(enum stall_cause cause)
{
    static const char *const names[] = {"cpu", "blocked", "descheduled", "throttled", "stopped"};
    return names[cause];
}

enum stall_cause stall_apportion(uint64_t duration, uint64_t cpu, uint64_t run_delay,
                                 uint64_t threshold, uint64_t cause_ns[CAUSE_COUNT])
{
    cause_ns[CAUSE_CPU] = smaller(cpu, duration);
    uint64_t off_cpu = duration - cause_ns[CAUSE_CPU];
    cause_ns[CAUSE_DESCHEDULED] = smaller(run_delay, off_cpu);
    cause_ns[CAUSE_BLOCKED] = off_cpu - cause_ns[CAUSE_DESCHEDULED];
    /* Work that would be a stall on a free CPU is the cause, unless the thread was starved. */
    uint64_t runnable = duration - cause_ns[CAUSE_BLOCKED];
    bool stalls_alone =
        cause_ns[CAUSE_CPU] >= threshold && cause_ns[CAUSE_CPU] > cause_ns[CAUSE_BLOCKED];
    if (cause_ns[CAUSE_CPU] > off_cpu ||
        (stalls_alone && cause_ns[CAUSE_CPU] * 100 >= runnable * FAIR_SHARE_PERCENT))
        return CAUSE_CPU;
    return cause_ns[CAUSE_DESCHEDULED] > cause_ns[CAUSE_BLOCKED] ? CAUSE_DESCHEDULED
                                                                 : CAUSE_BLOCKED;
}

/* Returns whether `to` now has the greater part. */
static bool move_time(struct stall *stall, enum stall_cause from, enum stall_cause to,
                      uint64_t most)
{
    stall->cause_ns[to] = smaller(most, stall->cause_ns[from]);
    stall->cause_ns[from] -= stall->cause_ns[to];
    return stall->cause_ns[to] > stall->cause_ns[from];
}

void stall_explain(struct stall *stall, uint64_t throttled, uint64_t frozen, uint64_t threshold)
{
    bool mostly_throttled = move_time(stall, CAUSE_DESCHEDULED, CAUSE_THROTTLED, throttled);
    bool mostly_frozen = move_time(stall, CAUSE_BLOCKED, CAUSE_STOPPED, frozen);
    bool quota_made_it_a_stall = stall->duration - stall->cause_ns[CAUSE_THROTTLED] < threshold;
    if (stall->cause == CAUSE_BLOCKED && mostly_frozen)
        stall->cause = CAUSE_STOPPED;
    else if (mostly_throttled && (stall->cause == CAUSE_DESCHEDULED ||
                                  (stall->cause == CAUSE_CPU && quota_made_it_a_stall)))
        stall->cause = CAUSE_THROTTLED;
}
