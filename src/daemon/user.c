#include "daemon/user.h"

#include "base/span.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static char own_name[64];

static const struct passwd *find_user(const char *name)
{
    const struct passwd *user = getpwnam(name);
    uint64_t number;
    if (!user && span_to_number(span_of(name), &number) && number < UINT32_MAX)
        return getpwuid((uid_t)number);
    return user;
}

static void remember_name(const struct passwd *user)
{
    if (user)
        snprintf(own_name, sizeof own_name, "%s", user->pw_name);
    else
        snprintf(own_name, sizeof own_name, "%u", geteuid());
}

/* As initgroups. That asks every name service, whose libraries would then stay in the server for
 * good, so a child does the asking. Returns -1 and sets errno. */
static int join_groups(gid_t gid)
{
    struct {
        int count;
        gid_t ids[NGROUPS_MAX];
    } *groups =
        mmap(NULL, sizeof *groups, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (groups == MAP_FAILED)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        int room = NGROUPS_MAX;
        groups->count = getgrouplist(own_name, gid, groups->ids, &room);
        _exit(EXIT_SUCCESS);
    }
    int result = -1;
    if (child > 0) {
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        errno = ENOMEM;
        if (groups->count > 0)
            result = setgroups((size_t)groups->count, groups->ids);
    }
    munmap(groups, sizeof *groups);
    return result;
}

int user_become(const char *name, struct error *error)
{
    if (!name && geteuid() != 0) {
        remember_name(getpwuid(geteuid()));
        return 0;
    }
    name = name ? name : "nobody";
    const struct passwd *user = find_user(name);
    if (!user)
        return error_set(error, -EINVAL, "user: there is no user '%s'", name);
    remember_name(user);
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    if (uid == geteuid())
        return 0;
    if (geteuid() != 0)
        return error_set(error, -EPERM, "user: only root can become '%s'", name);
    if (join_groups(gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(error, -errno, "cannot become user %s: %s; --user root stays root", name,
                         strerror(errno));
    return 0;
}

int user_explain(int code, struct error *error)
{
    size_t length = strlen(error->text);
    if ((code == -EACCES || code == -EPERM) && *own_name)
        snprintf(error->text + length, sizeof error->text - length, " (phased runs as user %s)",
                 own_name);
    return code;
}
