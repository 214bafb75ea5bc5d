#include "files/forms.h"

#include "files/compress/compress.h"
#include "loop/meter/meter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct form_figures {
    counter compressed, siblings, busy, saved_bytes, stale_siblings;
};

#define AT(member) offsetof(struct form_figures, member)
#define RESPONSES "phased_compress_responses_total"

static const struct figure rows[] = {
    {RESPONSES, "result=\"compressed\"", FIGURE_COUNTER, AT(compressed),
     "Responses compressed by phased, from a sibling, or plain because the compressor was busy."},
    {RESPONSES, "result=\"sibling\"", FIGURE_COUNTER, AT(siblings), NULL},
    {RESPONSES, "result=\"busy\"", FIGURE_COUNTER, AT(busy), NULL},
    {"phased_compress_saved_bytes_total", NULL, FIGURE_COUNTER, AT(saved_bytes),
     "By how much compressed responses were smaller than their files."},
    {"phased_compress_stale_siblings_total", NULL, FIGURE_COUNTER, AT(stale_siblings),
     "Precompressed siblings that were found not to unpack to their files."},
};
static const struct figure_table figure_table = {rows, COUNT_OF(rows), sizeof(struct form_figures)};

/* How far a request has come down the list in forms.h. */
struct choice {
    struct forms *forms;
    struct reply reply;
    form_fn *send;
    unsigned siblings, codings;    /* left to try, as sets of 1 << coding */
    enum coding coding;            /* being tried... */
    const struct variant *sibling; /* ...from this file, or NULL */
    bool was_put_off;
};

struct waiting_choice {
    struct lease_waiter waiter;
    struct choice choice;
    struct ref *entry;
    uint64_t since;
    char fields[];
};

int forms_init(struct forms *forms, struct files_context *context)
{
    forms->context = context;
    forms->figures = meter_figures(loop_meter(context->loop), &figure_table);
    return forms->figures ? leases_init(&forms->leases, context->loop) : -ENOMEM;
}

void forms_destroy(struct forms *forms)
{
    leases_destroy(&forms->leases);
}

/* A small file's tag is a hash of its bytes, so its forms outlive a deploy that leaves it as it
 * was. Nothing but its metadata stands for a large one. */
static uint64_t *put_version(uint64_t *out, const struct variant *variant)
{
    bool large = variant->content.length > SMALL_FILE_MAX;
    *out++ = variant->tag;
    *out++ = variant->content.length;
    *out++ = large ? variant->stamp.inode : 0;
    *out++ = large ? timespec_ns(variant->stamp.changed) : 0;
    return out;
}

/* Tags can be made to collide. With the name in the id, that gains nobody another's file. */
static XXH128_hash_t identify(const struct entry *entry, const struct variant *sibling)
{
    uint64_t words[8];
    uint64_t *end = put_version(words, &entry->variants[0]);
    if (sibling)
        end = put_version(end, sibling);
    const char *folder = entry->tree->folder;
    struct span path = tree_path(entry->tree, entry->node.name);
    uint64_t seed = XXH3_64bits_withSeed(folder, strlen(folder), store_seed());
    seed = XXH3_64bits_withSeed(path.data, path.length, seed);
    return XXH3_128bits_withSeed(words, (size_t)(end - words) * sizeof *words, seed);
}

/* A sealed copy is in memory too, but too large to copy again on the loop. */
static struct origin origin_of(const struct variant *variant)
{
    bool reads_file = variant_is_large(variant) && variant->descriptor;
    return (struct origin){
        .bytes = reads_file ? NULL : variant->content.data,
        .fd = reads_file ? variant->descriptor->fd : -1,
        .medium = variant->medium,
        .version = {.stamp = variant->stamp, .edges = variant->edges},
    };
}

static int ask(const struct choice *choice, struct lease **lease)
{
    const struct entry *entry = choice->reply.entry;
    struct origin source = origin_of(&entry->variants[0]);
    struct origin sibling = choice->sibling ? origin_of(choice->sibling) : (struct origin){0};
    struct question question = {identify(entry, choice->sibling), choice->coding, &source,
                                choice->sibling ? &sibling : NULL};
    return lease_take(&choice->forms->leases, &question, lease);
}

/* Returns false when only the plain file is left. */
static bool take_next_candidate(struct choice *choice)
{
    struct span accepted = choice->reply.request->head.fields[FIELD_ACCEPT_ENCODING];
    choice->coding = choice->siblings ? coding_choose(accepted, choice->siblings) : CODING_IDENTITY;
    if (choice->coding != CODING_IDENTITY) {
        choice->siblings &= ~(1U << choice->coding);
        choice->sibling = entry_variant(choice->reply.entry, choice->coding);
        return true;
    }
    choice->coding = choice->codings ? coding_choose(accepted, choice->codings) : CODING_IDENTITY;
    choice->siblings = choice->codings = 0;
    choice->sibling = NULL;
    return choice->coding != CODING_IDENTITY;
}

static void report_stale(const struct choice *choice)
{
    const struct entry *entry = choice->reply.entry;
    char problem[80];
    snprintf(problem, sizeof problem, "its %s sibling does not unpack to it, and is not served",
             coding_names[choice->coding].suffix.data);
    counter_add(&choice->forms->figures->stale_siblings, 1);
    files_report(choice->forms->context, entry->tree->folder,
                 tree_path(entry->tree, entry->node.name), problem);
}

/* Returns false if the candidate is no good. */
static bool send_candidate(struct choice *choice, struct lease *lease)
{
    struct answer *answer = &lease->answer;
    choice->was_put_off |= !answer->known;
    if (choice->sibling && answer->known && !answer->matches && answer->is_news) {
        answer->is_news = false;
        report_stale(choice);
    }
    if (!answer->matches && !answer->body)
        return false;
    struct form form = {.coding = choice->coding};
    if (choice->sibling) {
        form = form_of_variant(choice->sibling);
    } else {
        form.hash = answer->body->hash;
        form.content = (struct piece){
            .data = answer->body->bytes, .length = answer->body->size, .owner = &lease->ref};
    }
    choice->send(&choice->reply, &form);
    return true;
}

static void go_on(struct choice *choice);

static void end_wait(struct lease_waiter *waiter, struct lease *lease)
{
    struct waiting_choice *waiting = container_of(waiter, struct waiting_choice, waiter);
    struct choice *choice = &waiting->choice;
    choice->reply.request->pool_wait += loop_now(choice->forms->context->loop) - waiting->since;
    if (!send_candidate(choice, lease))
        go_on(choice);
    struct sites *sites = choice->reply.entry->tree->site->sites;
    ref_drop(waiting->entry);
    sites_drop(sites);
    free(waiting);
}

static bool wait_for(const struct choice *choice, struct lease *lease)
{
    const struct reply *reply = &choice->reply;
    struct waiting_choice *waiting = malloc(sizeof *waiting + reply->fields.length);
    if (!waiting)
        return false;
    waiting->choice = *choice;
    waiting->choice.reply.fields =
        span_between(waiting->fields, put_span(waiting->fields, reply->fields));
    waiting->since = loop_now(choice->forms->context->loop);
    reply->request->mount = COMPRESS_MOUNT;
    waiting->entry = ref_hold((struct ref *)&reply->entry->ref);
    sites_hold(reply->entry->tree->site->sites);
    lease_wait(lease, &waiting->waiter, end_wait);
    return true;
}

/* Nobody waits while a file too large to compress is compared with its sibling. */
static bool may_wait(const struct choice *choice, const struct lease *lease)
{
    return lease_is_worth_waiting_for(lease) && !choice->was_put_off &&
           choice->reply.entry->variants[0].content.length <= COMPRESS_FILE_MAX;
}

static void go_on(struct choice *choice)
{
    while (take_next_candidate(choice)) {
        struct lease *lease;
        int err = ask(choice, &lease);
        if (err) {
            choice->was_put_off |= err != -EFBIG;
            continue;
        }
        bool done =
            (may_wait(choice, lease) && wait_for(choice, lease)) || send_candidate(choice, lease);
        ref_drop(&lease->ref);
        if (done)
            return;
    }
    counter_add(&choice->forms->figures->busy, choice->was_put_off);
    struct form plain = form_of_variant(&choice->reply.entry->variants[0]);
    choice->send(&choice->reply, &plain);
}

void form_choose(struct forms *forms, const struct reply *reply, form_fn *send)
{
    go_on(&(struct choice){.forms = forms,
                           .reply = *reply,
                           .send = send,
                           .siblings = reply->entry->siblings,
                           .codings = reply->entry->compressible});
}

void form_count_sent(struct forms *forms, const struct entry *entry, const struct form *form)
{
    size_t plain = entry->variants[0].content.length;
    counter_add(form->variant ? &forms->figures->siblings : &forms->figures->compressed, 1);
    counter_add(&forms->figures->saved_bytes, plain - smaller(plain, form->content.length));
}
