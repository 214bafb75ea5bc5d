#include "net/listen_queue.h"

#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

/* Held while the sockets are read, so that none is closed meanwhile. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list sockets = {&sockets, &sockets};

void listen_queue_add(struct listed_socket *listed, const ph_loop *loop, int fd)
{
    struct stat st;
    *listed =
        (struct listed_socket){.loop = loop, .fd = fd, .inode = fstat(fd, &st) ? 0 : st.st_ino};
    pthread_mutex_lock(&lock);
    list_append(&sockets, &listed->node);
    pthread_mutex_unlock(&lock);
}

void listen_queue_remove(struct listed_socket *listed)
{
    pthread_mutex_lock(&lock);
    list_remove(&listed->node);
    pthread_mutex_unlock(&lock);
}

static const struct listed_socket *socket_of(const struct list *node)
{
    return container_of(node, struct listed_socket, node);
}

static bool is_among(const ph_loop *loop, ph_loop *const *loops, size_t count)
{
    while (count > 0 && loops[count - 1] != loop)
        count--;
    return count > 0;
}

/* Several loops may accept from one socket. Only the first one's entry counts. */
static bool counts(const struct listed_socket *listed, ph_loop *const *loops, size_t count)
{
    for (const struct list *node = sockets.next; node != &listed->node; node = node->next)
        if (socket_of(node)->inode == listed->inode &&
            is_among(socket_of(node)->loop, loops, count))
            return false;
    return is_among(listed->loop, loops, count);
}

/* For a listening socket, TCP_INFO has the queue's length and limit in these two fields, as ss(8)
 * shows them. */
static bool read_queue(int fd, struct listen_queue *queue)
{
    struct address address;
    struct tcp_info info;
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory}) < 0 ||
        address_of_socket(fd, &address) < 0)
        return false;
    *queue = (struct listen_queue){
        .queued = info.tcpi_unacked, .limit = info.tcpi_sacked, .drops = memory[SK_MEMINFO_DROPS]};
    address_format(&address, queue->name);
    return true;
}

size_t listen_queues_read(ph_loop *const *loops, size_t loop_count, struct listen_queue *queues,
                          size_t room)
{
    size_t filled = 0;
    pthread_mutex_lock(&lock);
    list_each (node, &sockets) {
        struct listen_queue one;
        if (!counts(socket_of(node), loops, loop_count) || !read_queue(socket_of(node)->fd, &one))
            continue;
        size_t i = 0;
        while (i < filled && strcmp(queues[i].name, one.name) != 0)
            i++;
        if (i < filled) {
            queues[i].queued += one.queued;
            queues[i].limit += one.limit;
            queues[i].drops += one.drops;
        } else if (filled < room) {
            queues[filled++] = one;
        }
    }
    pthread_mutex_unlock(&lock);
    return filled;
}
