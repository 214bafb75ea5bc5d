/* A download copies each piece out of the file before it is sent, so the kernel never holds a page
 * that can still change. The loop reads what the kernel has cached, and the pool reads the rest.
 * The last piece leaves only when the reader has shown that all are of one version.
 *
 * With `sendfile = on` the operator promises that files do not change, and pages go uncopied. */
#include "files/download.h"

#include "files/disk/reader.h"
#include "files/site/path.h"

#include <errno.h>
#include <stdlib.h>

enum {
    PIECE_MAX = 256 * 1024,
    PINNED_MIN = 128 * 1024, /* less is cheaper to copy than to take to the pool */
};

struct download {
    struct http_source source;
    struct files *files;
    ph_request *request; /* NULL once released */
    struct descriptor *descriptor;
    const char *file_name;

    struct disk_job job;
    uint64_t waiting_since;
    bool on_pool;
    /* The pool's while `on_pool`. */
    struct reader reader;
    struct content *piece; /* read, or being so, and not yet given out */
    struct pinned *pinned; /* the same, in place of it */
    bool may_pin;
    int error;

    struct range ranges[];
};

static void free_download(struct download *download)
{
    if (download->piece)
        ref_drop(&download->piece->ref);
    if (download->pinned)
        ref_drop(&download->pinned->ref);
    if (!download->descriptor->whole_hash)
        download->descriptor->whole_hash = download->reader.version.whole_hash;
    reader_destroy(&download->reader);
    descriptor_drop(download->descriptor);
    free(download);
}

static void release(struct http_source *source)
{
    struct download *download = container_of(source, struct download, source);
    download->request = NULL;
    if (!download->on_pool || disk_job_cancel(&download->job))
        free_download(download);
}

static int read_piece(struct download *download, bool cached)
{
    return reader_read(&download->reader, download->piece->bytes, download->piece->size, cached);
}

static void read_on_pool(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    download->error = read_piece(download, false);
}

static void pin_on_pool(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    download->error = reader_pin(&download->reader, download->pinned);
    if (download->error != -EAGAIN)
        return;
    ref_drop(&download->pinned->ref);
    download->pinned = NULL;
    download->may_pin = false;
    download->error = 0;
}

static void check_on_pool(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    download->error = reader_check(&download->reader);
}

static void resume(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    ph_request *request = download->request;
    download->on_pool = false;
    if (!request) {
        free_download(download);
        return;
    }
    request->pool_wait += job->job.started_at - download->waiting_since;
    request->disk_time += disk_job_run_time(job);
    http_resume(request);
}

static enum source_result fail(struct download *download, int err)
{
    struct files_context *context = &download->files->context;
    bool changed = err == -ECANCELED;
    counter_add(changed ? &context->figures->downloads_cut : &context->figures->errors, 1);
    files_report(context, download->file_name, SPAN(""),
                 changed ? "changed during a download, which was cut short" : strerror(-err));
    return SOURCE_FAILED;
}

static enum source_result wait_for(struct download *download, const struct disk_job_kind *kind)
{
    struct files *files = download->files;
    download->request->mount = mount_name(download->job.mount);
    download->waiting_since = loop_now(files->context.loop);
    int err = disk_job_submit(&files->queues, &download->job, kind, download->descriptor->lane);
    download->on_pool = err == 0;
    return err ? fail(download, err) : SOURCE_WAIT;
}

/* Has the next piece read, at once or on the pool. Returns the job that it needs, or NULL. */
static const struct disk_job_kind *fetch(struct download *download, bool may_sendfile)
{
    static const struct disk_job_kind reading = {"file read", read_on_pool, resume};
    static const struct disk_job_kind pinning = {"file read", pin_on_pool, resume};
    uint64_t available = reader_available(&download->reader);
    if (download->may_pin && may_sendfile && available >= PINNED_MIN && !download->reader.doubted &&
        (download->pinned = pinned_new()))
        return &pinning;
    uint64_t wanted = smaller(download->request->piece_wanted, PIECE_MAX);
    download->piece = content_new((size_t)smaller(available, wanted));
    download->error = download->piece ? read_piece(download, true) : -ENOMEM;
    return download->error == -EAGAIN ? &reading : NULL;
}

static struct piece hand_over(struct download *download)
{
    struct content *read = download->piece;
    struct pinned *pinned = download->pinned;
    download->piece = NULL;
    download->pinned = NULL;
    if (read)
        return (struct piece){.data = read->bytes, .length = read->size, .owner = &read->ref};
    return (struct piece){.length = pinned->length,
                          .owner = &pinned->ref,
                          .fd = pinned->fd,
                          .in_file = true,
                          .in_pipe = true};
}

static enum source_result next(struct http_source *source, bool may_sendfile, struct piece *piece)
{
    static const struct disk_job_kind checking = {"file check", check_on_pool, resume};
    struct download *download = container_of(source, struct download, source);
    if (download->on_pool)
        return SOURCE_WAIT;
    bool has_piece = download->piece || download->pinned;
    const struct disk_job_kind *job =
        download->error || has_piece ? NULL : fetch(download, may_sendfile);
    if (job)
        return wait_for(download, job);
    if (download->error)
        return fail(download, download->error);
    if (reader_needs_check(&download->reader))
        return wait_for(download, &checking);
    *piece = hand_over(download);
    return SOURCE_PIECE;
}

static struct download *download_new(struct files *files, ph_request *request,
                                     const struct entry *entry, const struct variant *variant,
                                     const struct range *ranges, size_t range_count)
{
    struct span path = tree_path(entry->tree, entry->node.name);
    const struct span name[] = {span_of(entry->tree->folder), path_folder(path), path_name(path),
                                coding_names[variant->coding].suffix, SPAN("\0")};
    size_t size = sizeof(struct download) + range_count * sizeof *ranges;
    for (size_t i = 0; i < COUNT_OF(name); i++)
        size += name[i].length;
    struct download *download = malloc(size);
    if (!download)
        return NULL;
    char *file_name = (char *)(download->ranges + range_count);
    *download = (struct download){
        .source = {.next = next, .release = release, .holds_descriptor = true},
        .files = files,
        .request = request,
        .descriptor = descriptor_hold(variant->descriptor),
        .file_name = file_name,
        .may_pin = entry->tree->site->sendfile,
        .job.mount = entry->mount,
    };
    for (size_t i = 0; i < COUNT_OF(name); i++)
        file_name = put_span(file_name, name[i]);
    memcpy(download->ranges, ranges, range_count * sizeof *ranges);
    struct version version = {variant->stamp, variant->edges, variant->descriptor->whole_hash};
    reader_init(&download->reader, variant->descriptor->fd, variant->medium, &version,
                download->ranges, range_count);
    return download;
}

bool download_start(struct files *files, ph_request *request, const struct entry *entry,
                    const struct variant *variant, const struct range *ranges, size_t range_count,
                    struct http_response *response)
{
    struct download *download = NULL;
    if (!variant->content.data) {
        if (!(download = download_new(files, request, entry, variant, ranges, range_count)))
            return false;
        response->source = &download->source;
        response->source_length = download->reader.length;
    }
    if (range_count == 1 || multipart_start(files, entry, ranges, range_count, response))
        return true;
    if (download)
        free_download(download);
    return false;
}
