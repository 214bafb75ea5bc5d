#include "daemon/user.h"

#include "base/span.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FOLDER_PATIENCE_MS = 2000 };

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

/* Its parent may be closed to the user, as /var/lib is. If this fails, the history says so. Its
 * mount may hang, which must not stop the start. setuid would wait for a thread, so a child tries.
 */
static void make_folder_for(const char *path, uid_t uid, gid_t gid)
{
    pid_t child = fork();
    if (child == 0) {
        closefrom(0);
        if (mkdir(path, 0700) == 0 &&
            fchown(open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), uid, gid) < 0)
            rmdir(path);
        _exit(0);
    }
    for (int ms = 0; child > 0 && ms < FOLDER_PATIENCE_MS && !waitpid(child, NULL, WNOHANG); ms++)
        usleep(1000);
}

int user_become(const char *name, const char *own_folder, struct error *error)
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
    if (own_folder)
        make_folder_for(own_folder, uid, gid);
    if (initgroups(own_name, gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0 ||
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
