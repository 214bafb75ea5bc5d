#include "http/log/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RETIRED_PATIENCE_MS = 2000 };

/* The process's own descriptors all close on exec, so one that does not was given to it. */
static bool is_inherited_output(int fd, const struct stat *wanted)
{
    struct stat own;
    return fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
           fstat(fd, &own) == 0 && own.st_dev == wanted->st_dev && own.st_ino == wanted->st_ino;
}

/* The descriptor that `path` leads to, as /dev/stdout, a link to it or /dev/fd/3 do, or -1. Opening
 * it afresh would fail for a socket, and for a pipe that root made. */
static int inherited_output(const char *path)
{
    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    struct stat wanted;
    if (stat(path, &wanted) < 0)
        return -1;
    const char *name = strrchr(path, '/');
    uint64_t number;
    if (name && span_to_number(span_of(name + 1), &number) && number <= INT_MAX &&
        is_inherited_output((int)number, &wanted))
        return (int)number;
    if (is_inherited_output(STDOUT_FILENO, &wanted))
        return STDOUT_FILENO;
    return is_inherited_output(STDERR_FILENO, &wanted) ? STDERR_FILENO : -1;
}

/* O_NONBLOCK refuses a FIFO with no reader rather than wait. */
static int open_output(const char *path, int flags)
{
    int fd = inherited_output(path);
    flags |= O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    fd = fd >= 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : (int)TEMP_FAILURE_RETRY(open(path, flags, 0640));
    return fd < 0 ? -errno : fd;
}

int log_file_open(const char *path)
{
    return open_output(path, O_CREAT);
}

/* For a path that names nothing, or a link to nothing. */
static int check_creatable(const char *path)
{
    enum { LINKS_MAX = 40 };
    char name[2 * PATH_MAX];
    char target[PATH_MAX];
    snprintf(name, sizeof name, "%s%s", *path == '/' ? "" : "./", path);
    char *base = strrchr(name, '/') + 1;
    ssize_t length;
    for (int i = 0; i < LINKS_MAX && (length = readlink(name, target, sizeof target)) > 0; i++) {
        *put_span(*target == '/' ? name : base, (struct span){target, (size_t)length}) = '\0';
        base = strrchr(name, '/') + 1;
    }
    if (!*base)
        return -EISDIR;
    *base = '\0';
    return faccessat(AT_FDCWD, name, W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

int log_file_check(const char *path)
{
    int fd = open_output(path, 0);
    if (fd < 0)
        return fd == -ENOENT ? check_creatable(path) : fd;
    close(fd);
    return 0;
}

/* Returns -1 for anything but a regular file. */
static off_t file_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

/* A pipe keeps only small writes clear of other writers', such as the daemon's own messages. */
static size_t pipe_portion(struct span text)
{
    const char *newline = text.length > PIPE_BUF ? memrchr(text.data, '\n', PIPE_BUF) : NULL;
    return newline ? (size_t)(newline + 1 - text.data) : text.length;
}

static bool await_reader(struct log_file *file)
{
    struct pollfd room = {.fd = file->fd, .events = POLLOUT};
    for (;;) {
        bool retired = file->retired;
        bool ready = poll(&room, 1, retired && file->given_up ? 0 : RETIRED_PATIENCE_MS) != 0;
        file->given_up = retired && !ready;
        if (ready || retired)
            return ready;
    }
}

/* Takes what was written off `text`. */
static int write_all(struct log_file *file, struct span *text)
{
    bool is_file = file_size(file->fd) >= 0;
    while (text->length > 0) {
        if (!is_file && !await_reader(file))
            return -ENOBUFS;
        ssize_t count = write(file->fd, text->data, is_file ? text->length : pipe_portion(*text));
        if (count > 0)
            *text = span_skip(*text, (size_t)count);
        else if (count == 0)
            return -EIO;
        else if (errno != EINTR && errno != EAGAIN)
            return -errno;
    }
    return 0;
}

/* Removes the last bytes written, if they are still the end of a file. */
static bool take_back(int fd, size_t count)
{
    off_t size = file_size(fd);
    off_t end = size - (off_t)count;
    return end >= 0 && lseek(fd, 0, SEEK_CUR) == size && ftruncate(fd, end) == 0 &&
           lseek(fd, end, SEEK_SET) == end;
}

int log_file_write(struct log_file *file, struct span lines, uint64_t *lost)
{
    struct span rest = lines;
    int err = file->torn ? write_all(file, &SPAN("\n")) : 0;
    if (!err) {
        file->torn = false;
        err = write_all(file, &rest);
    }
    if (!err)
        return 0;
    const char *newline = memrchr(lines.data, '\n', lines.length - rest.length);
    size_t partial = (size_t)(rest.data - (newline ? newline + 1 : lines.data));
    if (partial > 0)
        file->torn = !take_back(file->fd, partial);
    for (size_t i = 0; i < rest.length; i++)
        *lost += rest.data[i] == '\n';
    return err;
}
