/* The second pass: names become variables, each with the kind of the first line that sets it. */
#include "scenario/program.h"

#include <errno.h>
#include <stdlib.h>

static int compare_names(const void *a, const void *b)
{
    struct span left = (*(struct mention *const *)a)->name;
    struct span right = (*(struct mention *const *)b)->name;
    if (left.length != right.length)
        return left.length < right.length ? -1 : 1;
    return memcmp(left.data, right.data, left.length);
}

static uint32_t new_variable(struct program *program, struct span name)
{
    if (span_equals(name, SPAN("resolved")))
        return VARIABLE_RESOLVED;
    if (span_equals(name, SPAN("rejected")))
        return VARIABLE_REJECTED;
    return (uint32_t)program->variable_count++;
}

static int number_variables(struct program *program)
{
    size_t count = program->mention_count - 1;
    struct mention **sorted = calloc(count + 1, sizeof(struct mention *));
    if (!sorted)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &program->mentions[i + 1];
    qsort(sorted, count, sizeof(struct mention *), compare_names);
    program->variable_count = VARIABLE_FIRST;
    for (size_t i = 0; i < count; i++) {
        bool seen = i > 0 && span_equals(sorted[i]->name, sorted[i - 1]->name);
        sorted[i]->variable =
            seen ? sorted[i - 1]->variable : new_variable(program, sorted[i]->name);
    }
    free(sorted);
    return 0;
}

/* Names the lowest bit. */
static const char *kind_name(unsigned kinds)
{
    static const char *const names[] = {"timer",  "immediate", "promise", "deferred",
                                        "server", "socket",    "frame",   "function"};
    return kinds ? names[__builtin_ctz(kinds)] : "";
}

static int check_mention(const struct mention *mention, const struct name *name,
                         struct scenario_error *error)
{
    if (!name->kind)
        return scenario_fault(error, mention->line, "unknown name '%.*s'", WORD(mention->name));
    if (mention->sets && mention->kinds == KIND_FUNCTION && name->kind == KIND_FUNCTION &&
        mention->statement != name->set_by)
        return scenario_fault(error, mention->line, "function '%.*s' is defined twice",
                              WORD(mention->name));
    if (name->kind & mention->kinds)
        return 0;
    unsigned other = mention->kinds & (mention->kinds - 1U);
    return scenario_fault(error, mention->line, "'%.*s' is of kind %s, not %s%s%s",
                          WORD(mention->name), kind_name(name->kind), kind_name(mention->kinds),
                          other ? " or " : "", kind_name(other));
}

int program_link(struct program *program, struct scenario_error *error)
{
    if (number_variables(program) < 0 ||
        !(program->names = calloc(program->variable_count, sizeof(struct name))))
        return -ENOMEM;
    struct name *names = program->names;
    names[VARIABLE_RESOLVED].kind = names[VARIABLE_REJECTED].kind = KIND_PROMISE;
    const struct mention *end = program->mentions + program->mention_count;
    for (const struct mention *mention = program->mentions + 1; mention < end; mention++) {
        struct name *name = &names[mention->variable];
        if (mention->sets && name->kind)
            name->set_again = true;
        else if (mention->sets)
            *name = (struct name){mention->name, mention->statement, mention->kinds, false};
    }
    int err = 0;
    for (const struct mention *mention = program->mentions + 1; !err && mention < end; mention++)
        err = check_mention(mention, &names[mention->variable], error);
    return err;
}
