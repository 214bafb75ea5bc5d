/* The code that the process has loaded: its functions' names, and how to unwind through them. The
 * caller keeps threads from using it at once. */
#pragma once

#include "observe/stacks/stacks.h"

struct symbols;

/* Returns NULL without memory. */
struct symbols *symbols_new(void);
void symbols_free(struct symbols *symbols);
/* Takes note of libraries that have been loaded or unloaded since. Earlier frames become invalid.
 */
void symbols_refresh(struct symbols *symbols);

struct stack_frame {
    const char *function; /* NULL if it has no name */
    uintptr_t entry;      /* of that function */
    const char *file;     /* of the program or library */
    uintptr_t offset;     /* in that */
};

struct stack_frame symbols_frame(struct symbols *symbols, uintptr_t address);

/* Unwinds a thread of this process that sleeps, and returns how many addresses it found. With only
 * these two registers, it may end early, at a function that keeps its frame in another. */
size_t symbols_unwind(struct symbols *symbols, uintptr_t stack_pointer, uintptr_t program_counter,
                      uintptr_t addresses[STACK_DEPTH_MAX]);
