/* What every fuzz target shares. */
#pragma once

#include "base/buffer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each target defines this. Reading past the input's end is caught. */
void fuzz(struct span input);

/* An oracle: when it does not hold, libFuzzer saves the input. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A number below `limit`. The rolls follow from the input, so a finding repeats. */
size_t roll(size_t limit);

uint64_t hash_more(uint64_t hash, struct span bytes);
bool contains(struct span text, struct span part);
/* The first `length` bytes, or all that there are. */
struct span take(struct span *text, size_t length);
/* A copy with nothing readable after it, for release(). An absent span stays absent. */
struct span isolate(struct span text);
/* As isolate, but "~" and a digit N repeat the byte before them 4^N times, up to `limit` bytes in
 * all. That is how short inputs reach the limits on size. */
struct span stretch(struct span text, size_t limit);
void release(struct span copy);
/* A string with no readable byte after its NUL, for free(). It stops at any NUL in `text`. */
char *string_of(struct span text);

/* Writes the text as another editor might: with a byte order mark, CRLF, and blanks around lines.
 * Returns false if it has a mark or a CR already. */
bool resave(struct span text, struct span indent, struct buffer *out);
