/* A file of users and password hashes, as htpasswd writes it. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/log.h"

enum { PASSWORD_FILE_MAX = 4 << 20, PASSWORD_HASH_MAX = 255 };

struct password_line {
    unsigned number; /* counts from 1; start with 0 */
    struct span user, hash;
};

/* Reads the disk. Returns 0 or -errno, with an error that names the file. Free the text. */
int password_file_read(const char *path, struct buffer *text, struct error *error);
/* Takes the next user from `text`, past comments and blank lines. Returns 1; 0 at the end; or
 * -EINVAL for a line that cannot be used, after which there may be more. The error names the line
 * and the kind of hash, and never repeats what may be a password. */
int password_file_next(struct span *text, struct password_line *line, struct error *error);
/* Checks that the file has users, and that each line can be used. Returns 0 or -errno. */
int password_file_check(const char *path, struct error *error);

/* For a hash that password_file_next gave. It computes for as long as the hash asks, which may be
 * seconds. Returns 1, 0, or -ENOMEM. */
int password_matches(const char *password, struct span hash);
