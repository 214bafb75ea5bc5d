#include "files/compress/work.h"

#include "base/bounds.h"

#include <errno.h>

/* A form must save a twentieth, and more than its longer headers cost. */
enum { LEAST_SAVING_SHARE = 20, LEAST_SAVING = 48 };

/* Passes the whole input to `take`, which may be NULL. So may `digest`. */
static int pour(struct compress_job *job, struct input *input, chunk_fn *take, void *arg,
                uint64_t *digest)
{
    uint64_t hash = 0;
    int err = 0;
    while (!err && input->offset < input->whole.length) {
        if (input->offset > 0)
            queue_pace(job);
        struct span piece;
        err = input_read(input, smaller(input->whole.length - input->offset, INPUT_PIECE), &piece);
        if (!err && digest)
            *digest = hash = XXH3_64bits_withSeed(piece.data, piece.length, hash);
        if (!err && take)
            err = take(piece, arg);
    }
    return err;
}

int work_digest(struct compress_job *job, struct input *source, uint64_t *digest)
{
    return pour(job, source, NULL, NULL, digest);
}

/* An encoder, and the body that it fills. */
struct packer {
    struct compress_job *job;
    struct body *body;
    struct coder *encoder;
};

static int packer_open(struct packer *packer, struct compress_job *job, enum coding coding,
                       enum effort effort, uint64_t source_size, size_t capacity)
{
    *packer = (struct packer){job, body_new(capacity), NULL};
    if (packer->body)
        packer->encoder = encoder_new(coding, effort, source_size, body_append, packer->body);
    return packer->encoder ? 0 : -ENOMEM;
}

/* Returns `err`, except that a body which outgrew its capacity is only no body. */
static int packer_close(struct packer *packer, int err, struct body **body)
{
    if (!err)
        err = coder_finish(packer->encoder);
    coder_free(packer->encoder);
    *body = err ? NULL : body_finish(packer->body);
    if (err)
        body_drop(packer->body);
    return err == -ENOSPC ? 0 : err;
}

int work_compress(struct compress_job *job, struct input *source, enum coding coding,
                  enum effort effort, struct body **body, uint64_t *digest)
{
    uint64_t size = source->whole.length;
    struct packer packer;
    int err = packer_open(&packer, job, coding, effort, size,
                          size - larger(size / LEAST_SAVING_SHARE, LEAST_SAVING));
    if (!err)
        err = pour(job, source, coder_write, packer.encoder, digest);
    return packer_close(&packer, err, body);
}

static int pack_paced(struct span piece, void *arg)
{
    struct packer *packer = arg;
    queue_pace(packer->job);
    return coder_write(piece, packer->encoder);
}

int work_improve(struct compress_job *job, const struct body *quick, uint64_t source_size,
                 enum coding coding, enum effort effort, struct body **better)
{
    struct packer packer;
    int err = packer_open(&packer, job, coding, effort, source_size, quick->size - 1);
    struct coder *decoder = err ? NULL : decoder_new(coding, pack_paced, &packer);
    err = decoder ? coder_write((struct span){quick->bytes, quick->size}, decoder) : -ENOMEM;
    if (!err)
        err = coder_finish(decoder);
    coder_free(decoder);
    return packer_close(&packer, err, better);
}

struct comparison {
    struct compress_job *job;
    struct input *source;
};

static int compare(struct span unpacked, void *arg)
{
    struct comparison *comparison = arg;
    int err = 0;
    while (!err && unpacked.length > 0) {
        if (comparison->source->offset > 0)
            queue_pace(comparison->job);
        struct span expected;
        size_t length = smaller(unpacked.length, INPUT_PIECE);
        err = input_read(comparison->source, length, &expected);
        if (err == -ERANGE || (!err && !span_starts_with(unpacked, expected)))
            err = -EBADMSG;
        unpacked = span_skip(unpacked, length);
    }
    return err;
}

int work_verify(struct compress_job *job, struct input *source, struct input *sibling,
                enum coding coding, bool *matches)
{
    struct comparison comparison = {job, source};
    struct coder *decoder = decoder_new(coding, compare, &comparison);
    int err = decoder ? pour(job, sibling, coder_write, decoder, NULL) : -ENOMEM;
    if (!err)
        err = coder_finish(decoder);
    coder_free(decoder);
    *matches = !err && source->offset == source->whole.length;
    return err == -EBADMSG ? 0 : err;
}
