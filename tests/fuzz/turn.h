/* A loop that is turned by hand, under a fake clock, so that no input waits for real time. The
 * linker sends the product's clock calls here. */
#pragma once

#include "base/clock.h"

#include <phased/loop.h>

/* How far each reading moves the clock on. */
extern uint64_t fake_clock_step;
void fake_clock_pass(uint64_t duration);

/* One loop for all inputs. It never sleeps, and turn() runs one iteration of it. */
ph_loop *turned_loop(void);
void turn(void);
bool loop_has_work(void);
bool pool_has_work(void);
/* Whether anything is queued, or would keep the loop alive. */
bool loop_is_held(void);
