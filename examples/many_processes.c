/* Pi by the midpoint rule, shared among forked processes. None pays for a CUDA context. */
#include <kiln.h>
#include <stdio.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROCESSES = 16,
    POINTS_EACH = 1 << 16
};

/* Writes the area under its share of 4 / (1 + x^2) to `fd`. Gives an exit status. */
static int integrate(int share, int fd)
{
    kiln_connection *kiln;
    kiln_stream *stream;
    kiln_buffer *buffer = NULL;
    /* A connection does not cross a fork: each process opens its own. */
    int failed = kiln_connect(NULL, &kiln) || kiln_stream_open(kiln, &stream) ||
                 kiln_buffer_create(kiln, KILN_ON_HOST, POINTS_EACH * sizeof(double), &buffer);
    const double step = 1.0 / (PROCESSES * POINTS_EACH);
    double *x = kiln_buffer_data(buffer);
    for (int i = 0; !failed && i < POINTS_EACH; i++)
        x[i] = (share * POINTS_EACH + i + 0.5) * step;

    double area = 0;
    kiln_arg inputs[] = {kiln_vector("x", buffer, KILN_FLOAT64, POINTS_EACH),
                         kiln_float("dx", step)};
    kiln_arg out = kiln_value("out", &area, KILN_FLOAT64);
    failed = failed || kiln_reduce(stream, "sum", "4 / (1 + x*x) * dx", inputs, 2, &out, NULL);
    if (failed)
        fprintf(stderr, "kiln: %s\n", kiln_error(kiln));
    kiln_close(kiln);
    return failed || write(fd, &area, sizeof area) != sizeof area;
}

int main(void)
{
    int ends[2];
    if (pipe(ends) != 0) {
        perror("pipe");
        return 1;
    }
    for (int share = 0; share < PROCESSES; share++) {
        pid_t child = fork();
        if (child == 0)
            _exit(integrate(share, ends[1]));
        if (child < 0)
            perror("fork");
    }
    close(ends[1]);

    int answers = 0;
    double pi = 0;
    for (double area; read(ends[0], &area, sizeof area) == sizeof area; answers++)
        pi += area;
    while (wait(NULL) > 0)
        continue;
    printf("%.10f from %d of %d processes\n", pi, answers, PROCESSES);
    return !(pi > 3.1415926535 && pi < 3.1415926537);
}
