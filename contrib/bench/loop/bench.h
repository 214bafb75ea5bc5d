/* What the contenders share, so that they do the same work: `PROGRAM KIND WIDTH TOTAL VARIETY`.
 *
 * WIDTH operations are queued at once, and the last of them to run queues the next batch, until
 * TOTAL have run. VARIETY is the number of callback names, or of timer delays. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct kind {
    const char *name;
    void (*run)(void);
};

static long width, total, variety;
static long done, batch_end;

static inline void require(bool ok)
{
    if (!ok) {
        fputs("the benchmark failed\n", stderr);
        exit(1);
    }
}

/* Counts one operation, and returns whether another batch is now due. */
static inline bool batch_finished(void)
{
    if (++done < batch_end)
        return false;
    batch_end += width;
    return done < total;
}

/* In no order, and all different as far as VARIETY allows. */
static inline uint32_t delay_ms(long index)
{
    return (uint32_t)(1 + index * 7919 % variety);
}

static inline double read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Prints CPU and wall nanoseconds per operation: a line to warm up, then the one that counts. */
static inline void measure(const struct kind *kind, int argc, char **argv)
{
    require(argc == 5);
    while (kind->name && strcmp(kind->name, argv[1]) != 0)
        kind++;
    width = strtol(argv[2], NULL, 10);
    total = strtol(argv[3], NULL, 10);
    variety = strtol(argv[4], NULL, 10);
    require(kind->name && width > 0 && variety > 0 && total % width == 0);
    for (int pass = 0; pass < 2; pass++) {
        done = 0;
        batch_end = width;
        double cpu = read_ns(CLOCK_PROCESS_CPUTIME_ID);
        double wall = read_ns(CLOCK_MONOTONIC);
        kind->run();
        wall = read_ns(CLOCK_MONOTONIC) - wall;
        cpu = read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu;
        require(done == total);
        printf("%.2f %.2f\n", cpu / (double)total, wall / (double)total);
    }
}
