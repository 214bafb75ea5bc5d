/* The terminal on stdin and stdout, taken over for a full-screen view and always given back. */
#pragma once

#include "base/span.h"

#include <termios.h>

struct terminal {
    struct termios saved;
    int signals;
    int fatal_signal;
};

/* What terminal_wait returns besides a typed byte. */
enum { TERMINAL_TIMEOUT = 256, TERMINAL_REDRAW, TERMINAL_QUIT, TERMINAL_UP, TERMINAL_DOWN };

/* Whether a person is at a terminal that can move its cursor. */
bool terminal_is_interactive(void);

/* Returns 0 or -errno. */
int terminal_open(struct terminal *terminal);
/* If a signal asked to quit, the process then ends by that signal. */
void terminal_close(struct terminal *terminal);

unsigned terminal_rows(void);
/* Shows printable `lines`, clipped to the screen. One that starts with a style mark takes it. */
void terminal_draw(struct span lines);
#define STYLE_HEADING "\001"
#define STYLE_ALERT "\002"

/* Waits for a key, a signal, or `deadline` on the monotonic clock. */
int terminal_wait(struct terminal *terminal, uint64_t deadline);
