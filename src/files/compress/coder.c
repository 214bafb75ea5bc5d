#include "files/compress/coder.h"

#include "base/list.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    OUTPUT_SIZE = 32 * 1024,
    BROTLI_WINDOW_BITS_MAX = 22,
    BROTLI_WINDOW_GAP = 16,     /* RFC 7932 section 9.1 */
    ZSTD_WINDOW_BITS_MAX = 23,  /* RFC 9659 */
    GZIP_WINDOW_BITS = 15 + 16, /* the 16 asks zlib for a gzip wrapper */
    GZIP_MEMORY_LEVEL = 8,
};

static const int levels[CODING_COUNT][EFFORT_COUNT] = {
    [CODING_BR] = {2, 4, 6, 10},
    [CODING_ZSTD] = {1, 3, 7, 17},
    [CODING_GZIP] = {1, 3, 6, 9},
};

enum { STEP_MORE, STEP_END }; /* or a negative errno */

struct coder {
    /* Moves `input` and `output` on as far as it can. */
    int (*step)(struct coder *coder, bool last);
    void (*close)(struct coder *coder);
    chunk_fn *take;
    void *arg;
    bool ended;

    const uint8_t *input;
    uint8_t *output;
    size_t input_left, output_left;
    union {
        struct {
            BrotliEncoderState *state;
            struct list blocks;
            jmp_buf no_memory;
        } brotli;
        BrotliDecoderState *unbrotli;
        ZSTD_CCtx *zstd;
        ZSTD_DCtx *unzstd;
        z_stream zlib;
    };
    uint8_t buffer[OUTPUT_SIZE];
};

static void advance(struct coder *coder, size_t read, size_t written)
{
    coder->input += read;
    coder->input_left -= read;
    coder->output += written;
    coder->output_left -= written;
}

/* Brotli's encoder exits the process when an allocation returns NULL. So ours jumps out instead,
 * and keeps a list of the blocks, which are all that the encoder holds. */
static void *brotli_allocate(void *arg, size_t size)
{
    struct coder *coder = arg;
    struct list *block = malloc(sizeof *block + size);
    if (!block)
        longjmp(coder->brotli.no_memory, 1); /* NOLINT(cert-err52-cpp) */
    list_append(&coder->brotli.blocks, block);
    return block + 1;
}

static void brotli_release(void *arg, void *memory)
{
    (void)arg;
    if (!memory)
        return;
    struct list *block = (struct list *)memory - 1;
    list_remove(block);
    free(block);
}

static int brotli_step(struct coder *coder, bool last)
{
    if (setjmp(coder->brotli.no_memory)) /* NOLINT(cert-err52-cpp) */
        return -ENOMEM;
    if (!BrotliEncoderCompressStream(
            coder->brotli.state, last ? BROTLI_OPERATION_FINISH : BROTLI_OPERATION_PROCESS,
            &coder->input_left, &coder->input, &coder->output_left, &coder->output, NULL))
        return -ENOMEM;
    return BrotliEncoderIsFinished(coder->brotli.state) ? STEP_END : STEP_MORE;
}

static void brotli_close(struct coder *coder)
{
    list_each (block, &coder->brotli.blocks)
        free(block);
}

static bool brotli_open(struct coder *coder, int level, uint64_t size)
{
    coder->step = brotli_step;
    coder->close = brotli_close;
    list_init(&coder->brotli.blocks);
    if (setjmp(coder->brotli.no_memory)) /* NOLINT(cert-err52-cpp) */
        return false;
    BrotliEncoderState *state = BrotliEncoderCreateInstance(brotli_allocate, brotli_release, coder);
    /* Up to 16 bits, the higher levels change to a slower search. */
    uint32_t bits = 17;
    while (bits < BROTLI_WINDOW_BITS_MAX && (1U << bits) - BROTLI_WINDOW_GAP < size)
        bits++;
    coder->brotli.state = state;
    return BrotliEncoderSetParameter(state, BROTLI_PARAM_QUALITY, (uint32_t)level) &&
           BrotliEncoderSetParameter(state, BROTLI_PARAM_LGWIN, bits) &&
           BrotliEncoderSetParameter(state, BROTLI_PARAM_SIZE_HINT, (uint32_t)size);
}

static int unbrotli_step(struct coder *coder, bool last)
{
    (void)last;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(coder->unbrotli, &coder->input_left, &coder->input,
                                      &coder->output_left, &coder->output, NULL);
    if (result != BROTLI_DECODER_RESULT_ERROR)
        return result == BROTLI_DECODER_RESULT_SUCCESS ? STEP_END : STEP_MORE;
    BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(coder->unbrotli);
    bool no_memory = code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
                     code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES;
    return no_memory ? -ENOMEM : -EBADMSG;
}

static void unbrotli_close(struct coder *coder)
{
    BrotliDecoderDestroyInstance(coder->unbrotli);
}

static bool unbrotli_open(struct coder *coder)
{
    coder->step = unbrotli_step;
    coder->close = unbrotli_close;
    return (coder->unbrotli = BrotliDecoderCreateInstance(NULL, NULL, NULL)) != NULL;
}

static int zstd_error(size_t result)
{
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
}

static int zstd_step(struct coder *coder, bool last)
{
    ZSTD_inBuffer in = {coder->input, coder->input_left, 0};
    ZSTD_outBuffer out = {coder->output, coder->output_left, 0};
    size_t left = ZSTD_compressStream2(coder->zstd, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
    advance(coder, in.pos, out.pos);
    if (ZSTD_isError(left))
        return zstd_error(left);
    return last && left == 0 ? STEP_END : STEP_MORE;
}

static void zstd_close(struct coder *coder)
{
    ZSTD_freeCCtx(coder->zstd);
}

static bool zstd_open(struct coder *coder, int level, uint64_t size)
{
    coder->step = zstd_step;
    coder->close = zstd_close;
    return (coder->zstd = ZSTD_createCCtx()) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(coder->zstd, ZSTD_c_compressionLevel, level)) &&
           !ZSTD_isError(ZSTD_CCtx_setPledgedSrcSize(coder->zstd, size));
}

/* Another frame may follow one that has ended (RFC 8878 section 3.1). */
static int unzstd_step(struct coder *coder, bool last)
{
    (void)last;
    ZSTD_inBuffer in = {coder->input, coder->input_left, 0};
    ZSTD_outBuffer out = {coder->output, coder->output_left, 0};
    size_t left = ZSTD_decompressStream(coder->unzstd, &out, &in);
    advance(coder, in.pos, out.pos);
    if (ZSTD_isError(left))
        return zstd_error(left);
    return left == 0 && coder->input_left == 0 ? STEP_END : STEP_MORE;
}

static void unzstd_close(struct coder *coder)
{
    ZSTD_freeDCtx(coder->unzstd);
}

static bool unzstd_open(struct coder *coder)
{
    coder->step = unzstd_step;
    coder->close = unzstd_close;
    return (coder->unzstd = ZSTD_createDCtx()) &&
           !ZSTD_isError(
               ZSTD_DCtx_setParameter(coder->unzstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS_MAX));
}

static int zlib_step(struct coder *coder, int (*run)(z_stream *, int), int flush)
{
    z_stream *zlib = &coder->zlib;
    zlib->next_in = coder->input;
    zlib->avail_in = (uInt)coder->input_left;
    zlib->next_out = coder->output;
    zlib->avail_out = (uInt)coder->output_left;
    int result = run(zlib, flush);
    advance(coder, (size_t)(zlib->next_in - coder->input),
            (size_t)(zlib->next_out - coder->output));
    if (result == Z_OK || result == Z_BUF_ERROR)
        return STEP_MORE;
    if (result == Z_STREAM_END)
        return coder->input_left == 0 ? STEP_END : -EBADMSG;
    return result == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

static int gzip_step(struct coder *coder, bool last)
{
    return zlib_step(coder, deflate, last ? Z_FINISH : Z_NO_FLUSH);
}

static void gzip_close(struct coder *coder)
{
    deflateEnd(&coder->zlib);
}

static bool gzip_open(struct coder *coder, int level, uint64_t size)
{
    (void)size;
    coder->step = gzip_step;
    coder->close = gzip_close;
    return deflateInit2(&coder->zlib, level, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                        Z_DEFAULT_STRATEGY) == Z_OK;
}

static int gunzip_step(struct coder *coder, bool last)
{
    (void)last;
    return zlib_step(coder, inflate, Z_NO_FLUSH);
}

static void gunzip_close(struct coder *coder)
{
    inflateEnd(&coder->zlib);
}

static bool gunzip_open(struct coder *coder)
{
    coder->step = gunzip_step;
    coder->close = gunzip_close;
    return inflateInit2(&coder->zlib, GZIP_WINDOW_BITS) == Z_OK;
}

static const struct {
    bool (*open_encoder)(struct coder *coder, int level, uint64_t size);
    bool (*open_decoder)(struct coder *coder);
} libraries[CODING_COUNT] = {
    [CODING_BR] = {brotli_open, unbrotli_open},
    [CODING_ZSTD] = {zstd_open, unzstd_open},
    [CODING_GZIP] = {gzip_open, gunzip_open},
};

static struct coder *coder_new(chunk_fn *take, void *arg)
{
    struct coder *coder = calloc(1, sizeof *coder);
    if (coder) {
        coder->take = take;
        coder->arg = arg;
    }
    return coder;
}

struct coder *encoder_new(enum coding coding, enum effort effort, uint64_t size, chunk_fn *take,
                          void *arg)
{
    struct coder *coder = coder_new(take, arg);
    if (coder && libraries[coding].open_encoder(coder, levels[coding][effort], size))
        return coder;
    coder_free(coder);
    return NULL;
}

struct coder *decoder_new(enum coding coding, chunk_fn *take, void *arg)
{
    struct coder *coder = coder_new(take, arg);
    if (coder && libraries[coding].open_decoder(coder))
        return coder;
    coder_free(coder);
    return NULL;
}

/* Steps until the input is used up and no output waits. */
static int run(struct coder *coder, struct span input, bool last)
{
    coder->input = (const uint8_t *)input.data;
    coder->input_left = input.length;
    for (;;) {
        coder->output = coder->buffer;
        coder->output_left = sizeof coder->buffer;
        int step = coder->step(coder, last);
        if (step < 0)
            return step;
        size_t length = sizeof coder->buffer - coder->output_left;
        int err =
            length ? coder->take((struct span){(char *)coder->buffer, length}, coder->arg) : 0;
        coder->ended = step == STEP_END;
        if (err)
            return err;
        if (coder->ended)
            return coder->input_left == 0 ? 0 : -EBADMSG;
        if (coder->input_left == 0 && length == 0)
            return last ? -EBADMSG : 0;
    }
}

int coder_write(struct span input, void *coder)
{
    return input.length ? run(coder, input, false) : 0;
}

int coder_finish(struct coder *coder)
{
    return coder->ended ? 0 : run(coder, SPAN(""), true);
}

void coder_free(struct coder *coder)
{
    if (coder)
        coder->close(coder);
    free(coder);
}
