/* A fresh loop for each test, and a transcript of what its callbacks saw. */
#pragma once

#include "base/buffer.h"

#include <phased/loop.h>

static ph_loop *loop;
static struct buffer seen;

static int make_loop(void **state)
{
    (void)state;
    return ph_loop_new(1, &loop);
}

static int free_loop(void **state)
{
    (void)state;
    ph_loop_free(loop);
    buffer_free(&seen);
    return 0;
}
