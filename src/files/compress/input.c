#include "files/compress/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

int input_open(struct input *input, const struct origin *origin)
{
    size_t size = origin->version.stamp.size;
    *input =
        (struct input){.whole = {0, size}, .bytes = malloc(origin->bytes ? size : INPUT_PIECE)};
    if (!input->bytes)
        return -ENOMEM;
    if (origin->bytes) {
        memcpy(input->bytes, origin->bytes, size);
        return 0;
    }
    int fd = fcntl(origin->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    input->is_file = true;
    reader_init(&input->reader, fd, origin->medium, &origin->version, &input->whole, 1);
    return 0;
}

void input_close(struct input *input)
{
    if (input->is_file) {
        disk_close(input->reader.fd);
        reader_destroy(&input->reader);
    }
    free(input->bytes);
    *input = (struct input){0};
}

int input_read(struct input *input, size_t length, struct span *piece)
{
    if (length > input->whole.length - input->offset)
        return -ERANGE;
    *piece = (struct span){input->bytes + (input->is_file ? 0 : input->offset), length};
    input->offset += length;
    if (!input->is_file)
        return 0;
    int err = reader_read(&input->reader, input->bytes, length, false);
    while (!err && reader_needs_check(&input->reader))
        err = reader_check(&input->reader);
    return err;
}

void input_rewind(struct input *input)
{
    input->offset = 0;
    if (!input->is_file)
        return;
    struct reader used = input->reader;
    reader_destroy(&input->reader);
    reader_init(&input->reader, used.fd, used.medium, &used.version, &input->whole, 1);
}
