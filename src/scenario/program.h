/* A parsed scenario. docs/scenarios.md has the format. Nothing here does I/O. */
#pragma once

#include "base/buffer.h"

enum verb {
    VERB_LOG,
    VERB_BUSY,
    VERB_SET_TIMEOUT,
    VERB_SET_INTERVAL,
    VERB_SET_IMMEDIATE,
    VERB_CLEAR,
    VERB_UNREF,
    VERB_REFRESH,
    VERB_NEXT_TICK,
    VERB_QUEUE_MICROTASK,
    VERB_PROMISE,
    VERB_RESOLVE,
    VERB_REJECT,
    VERB_THEN,
    VERB_CATCH,
    VERB_FINALLY,
    VERB_ALL,
    VERB_RACE,
    VERB_ASYNC,
    VERB_AWAIT,
    VERB_RETURN,
    VERB_THROW,
    VERB_READ_FILE,
    VERB_QUEUE_WORK,
    VERB_CREATE_SERVER,
    VERB_CONNECT,
    VERB_ON,
    VERB_WRITE,
    VERB_DESTROY,
    VERB_CLOSE,
    VERB_COUNT
};

/* Bits, so that a use can allow several. */
enum kind {
    KIND_TIMER = 1,
    KIND_IMMEDIATE = 2,
    KIND_PROMISE = 4,
    KIND_DEFERRED = 8,
    KIND_SERVER = 16,
    KIND_SOCKET = 32,
};

/* The first variables stand for no name, and for the two built-in promises. */
enum { VARIABLE_NONE, VARIABLE_RESOLVED, VARIABLE_REJECTED, VARIABLE_FIRST };

/* One place where a name is set or used. */
struct mention {
    struct span name;
    uint32_t line;
    uint32_t variable;
    uint8_t kinds; /* the one that is set, or those allowed */
    bool sets;
};

struct statement {
    struct span source; /* the whole statement, as written */
    struct span text;   /* TEXT or PATH */
    enum verb verb;
    uint32_t line;
    uint32_t size; /* in statements: itself, and its block, which follows it */
    uint32_t ms, times;
    uint32_t target;                       /* the mention of `NAME =`, or 0 */
    uint32_t first_operand, operand_count; /* the mentions among its arguments */
    bool on_data;
};

struct program {
    char *source;
    struct statement *statements; /* the first stands for the file: its block is the top level */
    struct mention *mentions;     /* the first is a blank one, of VARIABLE_NONE */
    size_t mention_count, variable_count;
};

struct scenario_error {
    uint32_t line; /* 0 if no line is at fault */
    char text[256];
};

enum { SCENARIO_SIZE_MAX = 16 * 1024 * 1024 };

/* Copies the source. Returns 0, and then the caller frees the program; or -EINVAL or -ENOMEM. */
int program_parse(struct span source, struct program *program, struct scenario_error *error);
void program_free(struct program *program);

/* The parser's second pass: gives each mention its variable, and checks its kind. */
int program_link(struct program *program, struct scenario_error *error);

/* Returns -EINVAL. */
int scenario_fault(struct scenario_error *error, uint32_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The two arguments of "%.*s" for a user's word, cut short if it is long. */
#define WORD(span) (int)((span).length < 64 ? (span).length : 64), (span).data
