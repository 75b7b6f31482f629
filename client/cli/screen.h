/* A view that fills the terminal, and is drawn again until the user leaves it. */
#ifndef KILN_CLI_SCREEN_H
#define KILN_CLI_SCREEN_H

#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

struct screen {
    struct termios settings; /* the user's own */
    bool has_keys;
    int signals;
};

/* Gives an exit status. Close it after a success. */
int screen_open(struct screen *screen);
void screen_close(struct screen *screen);

/* What is printed between these two replaces the last view. The first gives the lines that fit. */
size_t screen_begin(void);
int screen_end(void);

/* False if the user asked to leave, with q or a signal. Any other key ends the wait early. */
bool screen_wait(struct screen *screen, int milliseconds);

#endif
