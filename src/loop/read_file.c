#include "loop/read_file.h"

#include "base/buffer.h"
#include "loop/task.h"

#include <errno.h>
#include <phased/file.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int require_regular(int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
    return 0;
}

int read_and_close(int fd, chunk_fn *take, void *arg)
{
    int err = require_regular(fd);
    if (!err)
        err = read_chunks(fd, take, arg);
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

static void read_on_pool(struct job *job)
{
    struct file_read *file = container_of(job, struct file_read, job);
    int fd = (int)TEMP_FAILURE_RETRY(open(file->path, READ_FILE_FLAGS));
    file->error = fd < 0 ? -errno : require_regular(fd);
    if (!file->error)
        file->error = read_whole(fd, file->max_length, &file->content);
    if (fd >= 0)
        close(fd);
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
