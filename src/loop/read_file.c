#include "loop/read_file.h"

#include "base/buffer.h"
#include "loop/task.h"

#include <errno.h>
#include <phased/file.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_SIZE = 64 * 1024 };

/* Reads to the end rather than to st_size, which is 0 in /proc. */
static int read_chunks(int fd, chunk_fn *take, void *arg)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
    char chunk[CHUNK_SIZE];
    int err = 0;
    for (ssize_t count; !err && (count = read(fd, chunk, sizeof chunk)) != 0;) {
        if (count > 0)
            err = take((struct span){chunk, (size_t)count}, arg);
        else if (errno != EINTR)
            err = -errno;
    }
    return err;
}

int read_and_close(int fd, chunk_fn *take, void *arg)
{
    int err = read_chunks(fd, take, arg);
    close(fd);
    return err;
}

struct file_read {
    struct job job;
    struct buffer content;
    size_t max_length;
    int error;
    ph_read_fn *fn;
    void *arg;
    char path[];
};

static int keep_chunk(struct span chunk, void *arg)
{
    struct file_read *file = arg;
    if (chunk.length > file->max_length - file->content.length)
        return -EFBIG;
    return buffer_append(&file->content, chunk) ? 0 : -ENOMEM;
}

static void read_on_pool(struct job *job)
{
    struct file_read *file = container_of(job, struct file_read, job);
    int fd = (int)TEMP_FAILURE_RETRY(open(file->path, READ_FILE_FLAGS));
    file->error = fd < 0 ? -errno : read_and_close(fd, keep_chunk, file);
    if (!file->error)
        file->error = keep_chunk(SPAN(""), file); /* so that an empty file has data too */
    if (file->error)
        buffer_free(&file->content);
}

static void deliver_file(struct task *task)
{
    struct file_read *file = container_of(task, struct file_read, job.done);
    file->fn(file->error, file->content.data, file->content.length, file->arg);
    free(file);
}

static void discard_read(struct job *job)
{
    struct file_read *file = container_of(job, struct file_read, job);
    buffer_free(&file->content);
    free(file);
}

int ph_read_file(ph_loop *loop, const char *name, const char *path, size_t max_length,
                 ph_read_fn *fn, void *arg)
{
    size_t path_size = strlen(path) + 1;
    struct file_read *file = malloc(sizeof *file + path_size);
    if (!file)
        return -ENOMEM;
    *file = (struct file_read){.max_length = max_length, .fn = fn, .arg = arg};
    memcpy(file->path, path, path_size);
    int err = job_submit(loop, &file->job, name, read_on_pool, deliver_file);
    if (err)
        free(file);
    else
        file->job.discard = discard_read;
    return err;
}
