#include "client/cli/screen.h"

#include "client/cli/report.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    USUAL_LINES = 24
};

static sigset_t leaving_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

int screen_open(struct screen *screen)
{
    sigset_t signals = leaving_signals();
    screen->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (screen->signals < 0)
        return failed("cannot watch for signals: %s", strerror(errno));
    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->settings) == 0;
    return EXIT_SUCCESS;
}

void screen_close(struct screen *screen)
{
    close(screen->signals);
}

/* Long lines are cut, not wrapped. */
size_t screen_begin(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    (void)fputs("\033[H\033[J\033[?7l", stdout);
    return size.ws_row ? size.ws_row : USUAL_LINES;
}

int screen_end(void)
{
    (void)fputs("\033[?7h", stdout);
    return flush_stdout();
}

static bool await_key(const struct screen *screen, int milliseconds)
{
    struct pollfd events[] = {{.fd = screen->signals, .events = POLLIN},
                              {.fd = screen->has_keys ? STDIN_FILENO : -1, .events = POLLIN}};
    struct signalfd_siginfo taken;
    char key;
    if (poll(events, 2, milliseconds) <= 0)
        return true;
    if (events[0].revents)
        return read(screen->signals, &taken, sizeof taken) < 0;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q';
}

/*
 * Changes the terminal's mode and blocks signals only while waiting, so that Ctrl-C still works if
 * the daemon is stuck.
 */
bool screen_wait(struct screen *screen, int milliseconds)
{
    sigset_t signals = leaving_signals();
    struct termios by_key = screen->settings;
    by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    by_key.c_cc[VMIN] = 1;

    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
    bool stays = await_key(screen, milliseconds);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->settings);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    return stays;
}
