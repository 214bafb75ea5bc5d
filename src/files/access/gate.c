#include "files/access/gate.h"

#include "base/bounds.h"
#include "files/access/users.h"
#include "files/site/words.h"

#include <openssl/evp.h>
#include <stdlib.h>

enum { TOKEN_MAX = 680, QUEUED_MAX = 512, QUEUED_PER_ADDRESS_MAX = 64, TIME_PER_GUESS = 4 };

#define PATIENCE (5 * NS_PER_S)

struct check {
    struct list node;
    struct disk_job job;
    struct gate *gate;
    struct users *users;
    struct verdict *verdict;
    struct peer peer;
    uint64_t queued_at;
    bool suspect; /* its address has sent a wrong password */
    int outcome;
    char credentials[TOKEN_MAX / 4 * 3 + 1]; /* "name:password" */
};

void gate_init(struct gate *gate, struct readings *readings)
{
    *gate = (struct gate){.readings = readings};
    list_init(&gate->queue);
}

static struct files_context *context_of(const struct gate *gate)
{
    return gate->readings->queues->context;
}

static struct check *check_at(struct list *node)
{
    return container_of(node, struct check, node);
}

/* One client may have a whole IPv6 /64. */
static bool is_same_address(const struct peer *a, const struct peer *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes / 2) == 0;
}

static void free_check(struct check *check)
{
    explicit_bzero(check->credentials, sizeof check->credentials);
    free(check);
}

static void end_check(struct check *check, int outcome)
{
    verdict_settle(check->users, check->verdict, outcome);
    ref_drop(&check->users->value.ref);
    free_check(check);
}

static void hash_password(struct disk_job *job)
{
    struct check *check = container_of(job, struct check, job);
    const char *colon = strchr(check->credentials, ':');
    check->outcome = users_check(check->users, span_between(check->credentials, colon), colon + 1);
}

static void send_to_back(struct gate *gate, const struct peer *peer)
{
    struct list queued;
    struct list suspects;
    list_move_all(&queued, &gate->queue);
    list_init(&suspects);
    for (struct list *node; (node = list_shift(&queued));) {
        bool same = is_same_address(&check_at(node)->peer, peer);
        check_at(node)->suspect |= same;
        list_append(same ? &suspects : &gate->queue, node);
    }
    for (struct list *node; (node = list_shift(&suspects));)
        list_append(&gate->queue, node);
}

static void refuse_overdue(struct gate *gate, uint64_t now)
{
    struct list queued;
    list_move_all(&queued, &gate->queue);
    for (struct list *node; (node = list_shift(&queued));) {
        if (now > check_at(node)->queued_at + PATIENCE)
            end_check(check_at(node), GATE_OVERRUN);
        else
            list_append(&gate->queue, node);
    }
}

static void run_next(struct gate *gate);

static void after_check(struct disk_job *job)
{
    struct check *check = container_of(job, struct check, job);
    struct gate *gate = check->gate;
    if (check->outcome == 0) {
        gate->rests_until = larger(gate->rests_until, job->job.started_at) +
                            TIME_PER_GUESS * disk_job_run_time(job);
        send_to_back(gate, &check->peer);
    }
    end_check(check, check->outcome);
    run_next(gate);
}

static void after_rest(void *arg)
{
    struct gate *gate = arg;
    run_next(gate);
    ref_drop(&context_of(gate)->ref);
}

static void run_next(struct gate *gate)
{
    static const struct disk_job_kind kind = {"password check", hash_password, after_check};
    struct files_context *context = context_of(gate);
    uint64_t now = context->loop ? loop_now(context->loop) : UINT64_MAX;
    refuse_overdue(gate, now);
    uint64_t rest_ms = (larger(gate->rests_until, now) - now) / NS_PER_MS;
    gate->busy = rest_ms > 0 && !list_empty(&gate->queue) &&
                 ph_set_timeout(context->loop, "password rest",
                                (uint32_t)smaller(rest_ms, PATIENCE / NS_PER_MS), after_rest, gate,
                                NULL) == 0;
    if (gate->busy)
        ref_hold(&context->ref);
    while (!gate->busy && !list_empty(&gate->queue)) {
        struct check *check = check_at(list_shift(&gate->queue));
        int err = disk_job_submit(gate->readings->queues, &check->job, &kind, NO_LANE);
        gate->busy = err == 0;
        if (err)
            end_check(check, err);
    }
}

/* Returns the node that the check goes before, or NULL if there is no room for it. An address with
 * nothing queued gets twice the room, so that a few others cannot shut it out. */
static struct list *find_place(struct gate *gate, struct check *check)
{
    struct list *first_suspect = &gate->queue;
    size_t in_all = 0;
    size_t own = 0;
    list_each (node, &gate->queue) {
        bool same = is_same_address(&check_at(node)->peer, &check->peer);
        in_all++;
        own += same;
        check->suspect |= same && check_at(node)->suspect;
        if (check_at(node)->suspect && first_suspect == &gate->queue)
            first_suspect = node;
    }
    if (own >= QUEUED_PER_ADDRESS_MAX || in_all >= (own > 0 ? QUEUED_MAX / 2 : QUEUED_MAX))
        return NULL;
    return check->suspect ? &gate->queue : first_suspect;
}

/* Returns false unless the token is "name:password" in base64. */
static bool decode(struct span token, char *credentials)
{
    int length = EVP_DecodeBlock((unsigned char *)credentials, (const unsigned char *)token.data,
                                 (int)token.length);
    for (size_t i = token.length; length > 0 && i > 0 && token.data[i - 1] == '='; i--)
        length--;
    return length > 0 && strlen(credentials) == (size_t)length && strchr(credentials, ':');
}

static int queue_check(struct gate *gate, struct users *users, const ph_request *request,
                       struct span token, const char *digest)
{
    ph_loop *loop = context_of(gate)->loop;
    struct check *check = malloc(sizeof *check);
    if (!check)
        return -ENOMEM;
    *check = (struct check){
        .gate = gate, .users = users, .peer = *request->peer, .queued_at = loop_now(loop)};
    bool well_formed = decode(token, check->credentials);
    struct list *place = well_formed ? find_place(gate, check) : NULL;
    if (!place || !(check->verdict = verdict_begin(users, loop, digest))) {
        free_check(check);
        return !well_formed ? 0 : place ? -ENOMEM : GATE_OVERRUN;
    }
    ref_hold(&users->value.ref);
    list_append(place, &check->node);
    if (!gate->busy)
        run_next(gate);
    return 0;
}

int gate_admit(struct gate *gate, const struct site *site, const ph_request *request,
               ph_promise **pending)
{
    *pending = NULL;
    struct span token = request->head.fields[FIELD_AUTHORIZATION];
    if (!token.data || !span_equals_nocase(take_word(&token), SPAN("Basic")) ||
        token.length > TOKEN_MAX)
        return 0;
    struct reading_result read;
    int err = reading_get(gate->readings, &users_kind, site, SPAN(""), NO_LANE, request->started_at,
                          &read);
    if (err)
        files_report(context_of(gate), site->auth_file, SPAN(""), strerror(-err));
    *pending = read.pending;
    if (err || read.pending)
        return err;
    struct users *users = container_of(read.value, struct users, value);
    char digest[CREDENTIALS_DIGEST_SIZE];
    if (!users_digest(users, token, digest))
        return -ENOMEM;
    const struct verdict *verdict = verdict_find(users, digest);
    if (!verdict && (err = queue_check(gate, users, request, token, digest)) == 0)
        verdict = verdict_find(users, digest);
    if (!verdict)
        return err;
    *pending = verdict->pending;
    return verdict->right;
}
