/* What the compressor has made and found out, for the whole process. Any thread.
 *
 * A question is about one version of a file in one coding: what is its compressed body, or is this
 * sibling really it? The first to ask starts a job, and all who ask meanwhile are told when it
 * ends. A body that is asked for again and again is then remade smaller, in the background. */
#pragma once

#include "files/compress/body.h"
#include "files/compress/input.h"
#include "http/syntax/codings.h"
#include "loop/task.h"

struct question {
    XXH128_hash_t id; /* of the versions of the source and of any sibling */
    enum coding coding;
    const struct origin *source, *sibling; /* the latter is NULL to ask for a body */
};

struct answer {
    bool known;        /* false if the job failed, as when the file changed under it */
    bool matches;      /* the sibling is its source */
    bool is_news;      /* this asker started the job, and is the one to report it */
    bool may_keep;     /* the asker may reuse it for a second or two, without asking again */
    bool may_improve;  /* with more uses, which such an asker should then report */
    struct body *body; /* with a reference for the asker; NULL if the file does not compress */
};

struct subscriber {
    struct list node;
    ph_loop *loop;
    struct task task; /* posted to the loop once `answer` is filled in */
    struct answer answer;
    bool is_told;
};

enum store_result {
    STORE_ANSWERED,
    STORE_SUBSCRIBED,
    STORE_BUSY,      /* short of CPU time or memory */
    STORE_TOO_LARGE, /* for the memory that is configured */
};

enum store_result store_ask(const struct question *question, struct subscriber *subscriber);
void store_count_uses(const XXH128_hash_t *id, enum coding coding, uint64_t uses);
/* Returns false if it is too late: the task will run. */
bool store_unsubscribe(struct subscriber *subscriber);

/* For ids: the same throughout the process, and unknown outside it. */
uint64_t store_seed(void);
/* Each worker holds the store. After the last, what it keeps is freed. */
void store_hold(void);
void store_drop(void);
