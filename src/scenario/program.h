/* A parsed scenario. docs/scenarios.md has the format. Nothing here does I/O. */
#pragma once

#include "base/buffer.h"

enum model { MODEL_NODE, MODEL_NODE10, MODEL_BROWSER, MODEL_COUNT };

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
    VERB_REQUEST_FRAME,
    VERB_POST_MESSAGE,
    VERB_FUNCTION,
    VERB_CALL,
    VERB_REPEAT,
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
    KIND_FRAME = 64,
    KIND_FUNCTION = 128,
};

/* The first variables stand for no name, and for the two built-in promises. */
enum { VARIABLE_NONE, VARIABLE_RESOLVED, VARIABLE_REJECTED, VARIABLE_FIRST };

/* One place where a name is set or used. */
struct mention {
    struct span name;
    uint32_t line;
    uint32_t statement, variable;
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
    uint32_t owner;                        /* the statement whose block holds it */
    uint32_t loops;                        /* `repeat` blocks between it and any other owner */
    uint32_t target;                       /* the mention of `NAME =`, or 0 */
    uint32_t first_operand, operand_count; /* the mentions among its arguments */
    bool on_data;
};

/* What the whole file says of one name. */
struct name {
    struct span text;
    uint32_t set_by; /* the first statement that sets it */
    uint8_t kind;
    bool set_again;
};

struct program {
    char *source;
    size_t source_length;
    struct statement *statements; /* the first stands for the file: its block is the top level */
    struct mention *mentions;     /* the first is a blank one, of VARIABLE_NONE */
    struct name *names;           /* by variable */
    size_t mention_count, variable_count;
    uint32_t loops_max;
};

struct scenario_error {
    uint32_t line;           /* 0 if no line is at fault */
    uint64_t matching_verbs; /* if the text is JavaScript: a bit for each verb that it could use */
    bool is_javascript;
    char text[512];
};

enum { SCENARIO_SIZE_MAX = 16 * 1024 * 1024 };

/* The PATH that stands for the scenario itself, as in Node. */
#define OWN_SOURCE SPAN("__filename")

/* Copies the source. Returns 0, and then the caller frees the program; or -EINVAL or -ENOMEM. */
int program_parse(struct span source, struct program *program, struct scenario_error *error);
void program_free(struct program *program);

/* Returns 0, or -EINVAL at the first verb that the model lacks. */
int program_check_model(const struct program *program, enum model model,
                        struct scenario_error *error);

static inline const struct name *operand_name(const struct program *program,
                                              const struct statement *statement, uint32_t index)
{
    return &program->names[program->mentions[statement->first_operand + index].variable];
}

/* The parser's second pass: gives each mention its variable, and checks its kind. */
int program_link(struct program *program, struct scenario_error *error);

/* Returns -EINVAL. */
int scenario_fault(struct scenario_error *error, uint32_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The two arguments of "%.*s" for a user's word, cut short if it is long. */
#define WORD(span) (int)((span).length < 64 ? (span).length : 64), (span).data
