#include "files/download.h"

#include "base/bounds.h"
#include "files/site/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

enum {
    /* Bytes given to sendfile can still change while they sit in a socket. Copying this many
     * after them pushes them out before the last check: it exceeds Linux's largest send buffer
     * (4 MiB) and, for a client on this host, its usual largest receive buffer (6 MiB). */
    COPIED_TAIL = 12 * 1024 * 1024,
    SENDFILE_PIECE = 1024 * 1024,
    WARM_MIN = 512 * 1024,
    WARM_MAX = 32 * 1024 * 1024,
    DELIMITER_MAX = 64,
};

#define WARM_TIME NS_PER_S

struct download {
    struct http_source source;
    struct files *files;
    ph_request *request; /* NULL once released */
    struct piece whole;  /* the content, if it is in memory */
    struct descriptor *descriptor;
    enum medium medium;
    const char *file_name;
    struct span type_line;
    uint64_t boundary, bytes_left;

    struct disk_job job;
    uint64_t waiting_since;
    bool on_pool;
    /* The pool's while `on_pool`. */
    struct stamp stamp;
    int error;
    struct content *buffer; /* read and checked, or being so */
    size_t buffer_length;
    struct warm_range warm;
    size_t warm_length;
    bool copies_only;

    bool multipart, part_begun;
    struct range *range, *ranges_end;
    struct range ranges[];
};

static void free_download(struct download *download)
{
    if (download->buffer)
        ref_drop(&download->buffer->ref);
    ref_drop(download->whole.owner);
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

/* On the pool. A new ctime alone is a rewrite that put the mtime back, unless something else
 * accounts for it: a link, an unlink, a rename over the file or away, chmod or chown. */
static bool is_harmless(const struct download *download, const struct stamp *now)
{
    const struct stamp *before = &download->stamp;
    struct stat named;
    return now->links != before->links || now->mode != before->mode || now->user != before->user ||
           now->group != before->group || stat(download->file_name, &named) < 0 ||
           named.st_ino != now->inode;
}

static int check_on_pool(struct download *download)
{
    struct stamp now = {0};
    int err = stamp_take(download->descriptor->fd, &now);
    download->stamp.atime_due = now.atime_due;
    if (err || stamp_equals(&download->stamp, &now))
        return err;
    if (!stamp_looks_same(&download->stamp, &now) || !is_harmless(download, &now))
        return -ECANCELED;
    /* A rename or unlink changes the stamp in steps, and is over by now. */
    err = stamp_take(download->descriptor->fd, &download->stamp);
    return err || stamp_looks_same(&download->stamp, &now) ? err : -ECANCELED;
}

static void read_on_pool(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    ssize_t count = disk_read(download->descriptor->fd, download->buffer->bytes,
                              download->buffer_length, download->range->offset);
    if (count < 0)
        download->error = (int)count;
    else
        download->error =
            (size_t)count < download->buffer_length ? -ECANCELED : check_on_pool(download);
}

/* Sending to /dev/null waits for each page and copies none. Without write access to a file, Linux
 * has no cheaper way to be sure of every page. */
static bool bring_in(const struct download *download, size_t length, uint64_t offset)
{
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool brought = null >= 0 && disk_send(null, download->descriptor->fd, length, offset);
    disk_close(null);
    return brought;
}

static void warm_on_pool(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    struct warm_range *warm = &download->warm;
    download->copies_only = !bring_in(download, (size_t)(warm->end - warm->start), warm->start);
    download->error = check_on_pool(download);
    warm->until = download->copies_only ? 0 : clock_now() + WARM_TIME;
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
    struct files *files = download->files;
    counter_add(err == -ECANCELED ? &files->context.figures->downloads_cut
                                  : &files->context.figures->errors,
                1);
    files_report(&files->context, download->file_name, SPAN(""),
                 err == -ECANCELED ? "changed during a download, which was cut short"
                                   : strerror(-err));
    return SOURCE_FAILED;
}

static enum source_result wait_for(struct download *download, const struct disk_job_kind *kind)
{
    download->waiting_since = loop_now(download->files->context.loop);
    int err =
        disk_job_submit(&download->files->queues, &download->job, kind, download->descriptor->lane);
    download->on_pool = err == 0;
    return err ? fail(download, err) : SOURCE_WAIT;
}

static enum source_result advance(struct download *download, const struct piece *piece)
{
    struct range *range = download->range;
    download->bytes_left -= piece->length;
    range->offset += piece->length;
    range->length -= piece->length;
    if (range->length == 0) {
        download->range++;
        download->part_begun = false;
    }
    return SOURCE_PIECE;
}

static bool read_at_once(const struct download *download)
{
    int fd = download->descriptor->fd;
    struct stamp now;
    return disk_read_cached(fd, download->medium, &download->stamp, download->buffer->bytes,
                            download->buffer_length, download->range->offset) &&
           stamp_take(fd, &now) == 0 && stamp_equals(&download->stamp, &now);
}

/* Each read is checked afterwards, so the last one vouches for the whole download. */
static enum source_result next_copy(struct download *download, struct piece *piece)
{
    static const struct disk_job_kind kind = {"file read", read_on_pool, resume};
    if (!download->buffer) {
        size_t wanted = download->request->piece_wanted;
        uint64_t length = smaller(download->range->length, wanted ? wanted : UINT64_MAX);
        download->buffer = buffers_take_piece(&download->files->buffers, length);
        if (!download->buffer)
            return fail(download, -ENOMEM);
        download->buffer_length = (size_t)smaller(length, download->buffer->size);
        if (!read_at_once(download))
            return wait_for(download, &kind);
    }
    *piece = (struct piece){.data = download->buffer->bytes,
                            .length = download->buffer_length,
                            .owner = &download->buffer->ref};
    download->buffer = NULL;
    return advance(download, piece);
}

static void share_warmth(struct disk_job *job)
{
    struct download *download = container_of(job, struct download, job);
    struct warm_range *shared = &download->descriptor->warm;
    if (loop_now(download->files->context.loop) >= shared->until ||
        download->warm.start > shared->end || download->warm.start < shared->start)
        *shared = download->warm;
    else if (!download->copies_only && download->warm.end > shared->end)
        shared->end = download->warm.end;
    resume(job);
}

static uint64_t warm_bytes_ahead(const struct download *download, const struct warm_range *warm)
{
    uint64_t offset = download->range->offset;
    bool covers = offset >= warm->start && offset < warm->end;
    return covers && loop_now(download->files->context.loop) < warm->until ? warm->end - offset : 0;
}

static enum source_result next_in_file(struct download *download, struct piece *piece)
{
    static const struct disk_job_kind kind = {"file warm", warm_on_pool, share_warmth};
    const struct range *range = download->range;
    uint64_t wanted = smaller(range->length, download->bytes_left - COPIED_TAIL);
    uint64_t warm = warm_bytes_ahead(download, &download->descriptor->warm);
    if (warm == 0 && (warm = warm_bytes_ahead(download, &download->warm)) == 0) {
        /* The window grows for a client that uses it up in time, and shrinks for others. */
        bool late = loop_now(download->files->context.loop) >= download->warm.until;
        size_t length = late ? download->warm_length / 2 : download->warm_length * 2;
        download->warm_length = (size_t)smaller(larger(length, WARM_MIN), WARM_MAX);
        download->warm.start = range->offset;
        download->warm.end = range->offset + smaller(download->warm_length, wanted);
        return wait_for(download, &kind);
    }
    *piece = (struct piece){
        .length = (size_t)smaller(smaller(warm, wanted), SENDFILE_PIECE),
        .owner = ref_hold(&download->descriptor->ref),
        .offset = range->offset,
        .fd = download->descriptor->fd,
        .in_file = true,
    };
    return advance(download, piece);
}

static char *put_boundary(char *out, uint64_t boundary)
{
    return put_number(put_span(out, SPAN("phased")), boundary);
}

/* Secret, so that no file can hold it; and different for each, as every client is told one. */
static uint64_t boundary_of(const struct files *files, const struct variant *variant)
{
    return XXH3_64bits_withSeed(&variant->tag, sizeof variant->tag, files->boundary_seed);
}

char *put_multipart_type(char *out, const struct files *files, const struct variant *variant)
{
    out = put_span(out, SPAN("Content-Type: multipart/byteranges; boundary="));
    return put_span(put_boundary(out, boundary_of(files, variant)), SPAN("\r\n"));
}

/* What comes before a range, or after them all. */
static char *put_delimiter(char *out, const struct download *download, const struct range *range,
                           struct span type_line)
{
    out = put_boundary(put_span(out, SPAN("\r\n--")), download->boundary);
    if (range == download->ranges_end)
        return put_span(out, SPAN("--\r\n"));
    out = put_span(put_span(out, SPAN("\r\n")), type_line);
    return put_span(put_content_range(out, range, download->stamp.size), SPAN("\r\n"));
}

static uint64_t delimiters_length(const struct download *download)
{
    uint64_t length = 0;
    char room[DELIMITER_MAX + CONTENT_RANGE_MAX];
    for (const struct range *range = download->ranges; range <= download->ranges_end; range++)
        length += (uint64_t)(put_delimiter(room, download, range, SPAN("")) - room);
    return length + download->type_line.length * (size_t)(download->ranges_end - download->ranges);
}

static enum source_result next_delimiter(struct download *download, struct piece *piece)
{
    struct content *text =
        content_new(DELIMITER_MAX + CONTENT_RANGE_MAX + download->type_line.length);
    if (!text)
        return fail(download, -ENOMEM);
    char *end = put_delimiter(text->bytes, download, download->range, download->type_line);
    *piece = (struct piece){
        .data = text->bytes, .length = (size_t)(end - text->bytes), .owner = &text->ref};
    download->part_begun = true;
    return SOURCE_PIECE;
}

static enum source_result next(struct http_source *source, bool may_sendfile, struct piece *piece)
{
    struct download *download = container_of(source, struct download, source);
    if (download->on_pool)
        return SOURCE_WAIT;
    if (download->error)
        return fail(download, download->error);
    if (download->multipart && !download->part_begun)
        return next_delimiter(download, piece);
    if (download->whole.data) {
        *piece = download->whole;
        piece_advance(piece, (size_t)download->range->offset);
        piece->length = (size_t)download->range->length;
        ref_hold(piece->owner);
        return advance(download, piece);
    }
    if (may_sendfile && !download->copies_only && download->bytes_left > COPIED_TAIL)
        return next_in_file(download, piece);
    return next_copy(download, piece);
}

bool download_start(struct files *files, ph_request *request, const struct entry *entry,
                    const struct variant *variant, const struct range *ranges, size_t range_count,
                    struct http_response *response)
{
    const struct span name[] = {
        span_of(entry->tree->folder), path_folder(tree_path(entry->tree, entry->node.name)),
        path_name(entry->node.name), coding_names[variant->coding].suffix, SPAN("\0")};
    size_t size = sizeof(struct download) + range_count * sizeof *ranges + variant->type_end;
    for (size_t i = 0; i < COUNT_OF(name); i++)
        size += name[i].length;
    struct download *download = malloc(size);
    if (!download)
        return false;
    *download = (struct download){
        .source = {next, release},
        .files = files,
        .request = request,
        .whole = variant->content,
        .descriptor = descriptor_hold(variant->descriptor),
        .medium = variant->medium,
        .boundary = boundary_of(files, variant),
        .stamp = variant->stamp,
        .warm_length = WARM_MAX / 4,
        .copies_only = variant->medium == MEDIUM_REMOTE,
        .multipart = range_count > 1,
        .range = download->ranges,
        .ranges_end = download->ranges + range_count,
    };
    ref_hold(download->whole.owner);
    for (size_t i = 0; i < range_count; i++) {
        download->ranges[i] = ranges[i];
        download->bytes_left += ranges[i].length;
    }
    char *text = (char *)download->ranges_end;
    char *out = put_span(text, (struct span){variant->fields, variant->type_end});
    download->type_line = span_between(text, out);
    download->file_name = out;
    for (size_t i = 0; i < COUNT_OF(name); i++)
        out = put_span(out, name[i]);
    response->source = &download->source;
    response->source_length =
        download->bytes_left + (download->multipart ? delimiters_length(download) : 0);
    return true;
}
