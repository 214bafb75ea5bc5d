#include "ctl/terminal.h"

#include "base/clock.h"
#include "ctl/table.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define ENTER_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_SCREEN "\033[0m\033[?25h\033[?1049l"

enum { DEFAULT_ROWS = 24, DEFAULT_COLUMNS = 80 };

bool terminal_is_interactive(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

static int take_screen(struct terminal *terminal)
{
    if (tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
        return -errno;
    struct termios mode = terminal->saved;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    if (tcsetattr(STDIN_FILENO, TCSANOW, &mode) < 0)
        return -errno;
    fputs(ENTER_SCREEN, stdout);
    return 0;
}

static void give_back_screen(const struct terminal *terminal)
{
    fputs(LEAVE_SCREEN, stdout);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->saved);
}

int terminal_open(struct terminal *terminal)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&set, handled[i]);
    *terminal = (struct terminal){.signals = signalfd(-1, &set, SFD_CLOEXEC)};
    if (terminal->signals < 0)
        return -errno;
    sigprocmask(SIG_BLOCK, &set, NULL);
    int err = take_screen(terminal);
    if (err < 0)
        close(terminal->signals);
    return err;
}

/* Lets a signal that we held back have its usual effect. */
static void deliver(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void terminal_close(struct terminal *terminal)
{
    give_back_screen(terminal);
    close(terminal->signals);
    if (terminal->fatal_signal)
        deliver(terminal->fatal_signal);
}

static struct winsize screen_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
        return (struct winsize){.ws_row = DEFAULT_ROWS, .ws_col = DEFAULT_COLUMNS};
    return size;
}

unsigned terminal_rows(void)
{
    return screen_size().ws_row;
}

static const char *take_style(struct span *line)
{
    bool alert = span_starts_with(*line, SPAN(STYLE_ALERT));
    if (!alert && !span_starts_with(*line, SPAN(STYLE_HEADING)))
        return "";
    *line = span_skip(*line, 1);
    const char *no_color = getenv("NO_COLOR");
    return alert && !(no_color && *no_color) ? "\033[1;31m" : "\033[1m";
}

void terminal_draw(struct span lines)
{
    struct winsize size = screen_size();
    for (unsigned row = 1; row <= size.ws_row; row++) {
        struct span line = span_cut(&lines, '\n');
        const char *style = take_style(&line);
        size_t width;
        line = text_fit(line, size.ws_col, &width);
        /* Erasing from the last column would take its character too. */
        printf("\033[%uH%s%.*s\033[0m%s", row, style, (int)line.length,
               line.length ? line.data : "", width < size.ws_col ? "\033[K" : "");
    }
    fflush(stdout);
}

static int read_signal(struct terminal *terminal)
{
    struct signalfd_siginfo info;
    if (read(terminal->signals, &info, sizeof info) != sizeof info)
        return TERMINAL_QUIT;
    if (info.ssi_signo == SIGWINCH)
        return TERMINAL_REDRAW;
    if (info.ssi_signo == SIGTSTP) {
        give_back_screen(terminal);
        deliver(SIGTSTP);
        return take_screen(terminal) < 0 ? TERMINAL_QUIT : TERMINAL_REDRAW;
    }
    terminal->fatal_signal = (int)info.ssi_signo;
    return TERMINAL_QUIT;
}

static int read_key(void)
{
    /* An arrow is three bytes that arrive together: ESC, '[' or 'O', and a letter. */
    unsigned char key[3];
    if (read(STDIN_FILENO, key, 1) != 1)
        return TERMINAL_QUIT;
    struct pollfd more = {.fd = STDIN_FILENO, .events = POLLIN};
    if (key[0] != '\033' || poll(&more, 1, 0) != 1 || read(STDIN_FILENO, key + 1, 2) != 2)
        return key[0];
    if (key[2] == 'A')
        return TERMINAL_UP;
    return key[2] == 'B' ? TERMINAL_DOWN : TERMINAL_REDRAW;
}

int terminal_wait(struct terminal *terminal, uint64_t deadline)
{
    uint64_t now = clock_now();
    struct timespec left = ns_timespec(deadline > now ? deadline - now : 0);
    struct pollfd watched[] = {{.fd = terminal->signals, .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    int ready = ppoll(watched, 2, &left, NULL);
    if (ready < 0)
        return errno == EINTR ? TERMINAL_REDRAW : TERMINAL_QUIT;
    if (ready == 0)
        return TERMINAL_TIMEOUT;
    return watched[0].revents ? read_signal(terminal) : read_key();
}
