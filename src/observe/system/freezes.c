/* A frozen process cannot watch itself, and the kernel keeps no account of the time. But it does
 * interrupt a ppoll to freeze the thread, writes down what is left of the timeout, and restarts the
 * call with that once thawed. So the timeout stands still during a freeze while the clock goes on,
 * and a thread that does nothing but sleep in ppoll can tell the length of a freeze from the
 * difference, without waking to look. */
#include "observe/system/freezes.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLEEP_SECONDS = 24 * 3600 };

/* Anything shorter may be the cost of the call, or of a tracer. */
#define SHORTEST_FREEZE (5 * NS_PER_MS)

/* One sleep of the thread. */
struct sleep {
    uint64_t from, until;
    uint64_t frozen, freezes;
};

struct freezes {
    pthread_t thread;
    int question; /* an eventfd */
    sem_t answered;
    atomic_bool stopping;
    struct sleep latest; /* the thread's answer */

    uint64_t total, count;
    struct sleep recent[16];
};

static long voluntary_switches(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* The C library's ppoll hides the time that is left. Returns whether a question has come. */
static bool sleep_once(int question, struct sleep *sleep)
{
    struct {
        long seconds, ns;
    } left = {SLEEP_SECONDS, 0};
    long switches = voluntary_switches();
    uint64_t from = clock_now();
    syscall(SYS_ppoll, &(struct pollfd){.fd = question, .events = POLLIN}, 1, &left, NULL, 0);
    uint64_t until = clock_now();
    uint64_t slept = (uint64_t)(SLEEP_SECONDS - left.seconds) * NS_PER_S - (uint64_t)left.ns;
    uint64_t lost = ns_between(from + slept, until);
    /* Losing the CPU also loses time, but is an involuntary switch. The sleep is one voluntary
     * switch, and each freeze adds one or two: itself, and the sleep that is taken up again. */
    long freezes = (voluntary_switches() - switches) / 2;
    if (freezes > 0 && lost >= SHORTEST_FREEZE)
        *sleep = (struct sleep){from, until, lost, (uint64_t)freezes};
    return eventfd_read(question, &(eventfd_t){0}) == 0;
}

static void *run_thread(void *arg)
{
    struct freezes *freezes = arg;
    for (;;) {
        struct sleep sleep = {0};
        while (!sleep_once(freezes->question, &sleep))
            continue;
        if (freezes->stopping)
            break;
        freezes->latest = sleep;
        sem_post(&freezes->answered);
    }
    return NULL;
}

int freezes_start(struct freezes **freezes)
{
    struct freezes *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    sem_init(&made->answered, 0, 0);
    made->question = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    int err = made->question < 0 ? -errno
                                 : thread_start(&made->thread, "phased freezes", run_thread, made);
    if (!err) {
        *freezes = made;
        return 0;
    }
    if (made->question >= 0)
        close(made->question);
    free(made);
    return err;
}

void freezes_stop(struct freezes *freezes)
{
    if (!freezes)
        return;
    freezes->stopping = true;
    eventfd_write(freezes->question, 1);
    pthread_join(freezes->thread, NULL);
    close(freezes->question);
    sem_destroy(&freezes->answered);
    free(freezes);
}

static void ask(struct freezes *freezes)
{
    if (eventfd_write(freezes->question, 1) < 0)
        return;
    while (sem_wait(&freezes->answered) < 0 && errno == EINTR)
        continue;
    if (freezes->latest.frozen) {
        freezes->recent[freezes->count++ % COUNT_OF(freezes->recent)] = freezes->latest;
        freezes->total += freezes->latest.frozen;
    }
}

uint64_t freezes_total(struct freezes *freezes)
{
    ask(freezes);
    return freezes->total;
}

uint64_t freezes_between(struct freezes *freezes, uint64_t from, uint64_t until, uint64_t longest)
{
    ask(freezes);
    uint64_t frozen = 0;
    for (size_t i = 0; i < COUNT_OF(freezes->recent); i++) {
        const struct sleep *sleep = &freezes->recent[i];
        if (sleep->until > from && sleep->from < until && sleep->frozen / sleep->freezes <= longest)
            frozen += sleep->frozen;
    }
    return frozen;
}
