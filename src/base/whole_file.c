#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CHUNK_SIZE = 32 * 1024 };

int read_chunks(int fd, chunk_fn *take, void *arg)
{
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

struct keeper {
    struct buffer *content;
    size_t max_length;
};

static int keep_chunk(struct span chunk, void *arg)
{
    struct keeper *keeper = arg;
    if (keeper->content->length + chunk.length > keeper->max_length)
        return -EFBIG;
    return buffer_append(keeper->content, chunk) ? 0 : -ENOMEM;
}

int read_whole(int fd, size_t max_length, struct buffer *content)
{
    struct keeper keeper = {content, max_length};
    int err = read_chunks(fd, keep_chunk, &keeper);
    return err ? err : keep_chunk(SPAN(""), &keeper);
}

int read_whole_file(const char *path, size_t max_length, struct buffer *content)
{
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (fd < 0)
        return -errno;
    int err = read_whole(fd, max_length, content);
    close(fd);
    return err;
}
