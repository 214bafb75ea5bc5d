/* Picks up renewed certificate files without a reload. A timer of the main loop has its pool look
 * at them; that costs two stat calls a pair, and wakes no worker unless one has changed. */
#include "daemon/daemon.h"

enum { LOOK_EVERY_MS = 5000 };

ph_tls *daemon_hold_tls(struct daemon *daemon)
{
    pthread_mutex_lock(&daemon->current_lock);
    ph_tls *tls = tls_context_hold(daemon->current.tls);
    pthread_mutex_unlock(&daemon->current_lock);
    return tls;
}

/* Returns the one that is not in force. A reload may have overtaken `old`. */
static ph_tls *replace(struct daemon *daemon, ph_tls *old, ph_tls *renewed)
{
    pthread_mutex_lock(&daemon->control);
    bool wanted = !daemon->stopping && daemon->current.tls == old;
    if (wanted) {
        pthread_mutex_lock(&daemon->current_lock);
        daemon->current.tls = renewed;
        pthread_mutex_unlock(&daemon->current_lock);
        workers_renew_certificates(daemon->workers, &daemon->current);
        ph_admin_note_event(daemon->admin, "reload", "renewed certificate");
    }
    pthread_mutex_unlock(&daemon->control);
    return wanted ? old : renewed;
}

static void look(void *arg)
{
    struct daemon *daemon = arg;
    ph_tls *tls = daemon_hold_tls(daemon);
    ph_tls *renewed = NULL;
    int err = tls ? ph_tls_renew(tls, &renewed) : 0;
    if (err)
        log_line(LOG_ERR, "cannot renew the TLS certificates: %s", strerror(-err));
    if (renewed)
        ph_tls_release(replace(daemon, tls, renewed));
    ph_tls_release(tls);
}

static void look_again_later(void *arg)
{
    struct daemon *daemon = arg;
    ph_timer_refresh(daemon->certificate_timer);
}

static void on_timer(void *arg)
{
    struct daemon *daemon = arg;
    if (!daemon->stopping &&
        ph_queue_work(daemon->loop, "check certificates", look, look_again_later, daemon))
        look_again_later(daemon);
}

int certificates_watch(struct daemon *daemon)
{
    if (!sockets_have(&daemon->sockets, ENDPOINT_HTTPS))
        return 0;
    int err = ph_set_timeout(daemon->loop, "check certificates", LOOK_EVERY_MS, on_timer, daemon,
                             &daemon->certificate_timer);
    if (!err)
        ph_timer_unref(daemon->certificate_timer);
    return err;
}
