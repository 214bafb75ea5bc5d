/* Deadlines in order, behind one timer of the loop, for the models whose timers are not Node's. */
#pragma once

#include "base/heap.h"
#include "scenario/machine.h"

/* All zeros is not set. */
struct alarm {
    struct heap_node deadline;
    void (*fire)(struct alarm *alarm, struct run *run);
};

struct alarms {
    struct run *run;
    void (*ring)(struct run *run);
    struct heap heap;
    uint64_t rings_at, rang_in; /* a time, or 0; and an iteration */
    ph_timer *timer;
    struct task overdue;
};

/* `ring` runs in a timers phase, at most once in each, when an alarm may be due. Take those that
 * are, and then call alarms_wake. */
void alarms_init(struct alarms *alarms, struct run *run, void (*ring)(struct run *run));
void alarms_destroy(struct alarms *alarms);
/* Sets or moves it. Of two with one deadline, the one that was set first is first. */
void alarm_set(struct alarms *alarms, struct alarm *alarm, uint64_t due);
void alarm_stop(struct alarms *alarms, struct alarm *alarm);
/* Stops and returns the first alarm if it is due by `now`, or else returns NULL. */
struct alarm *alarms_take(struct alarms *alarms, uint64_t now);
/* Makes sure that `ring` comes for the first alarm. */
void alarms_wake(struct alarms *alarms);
