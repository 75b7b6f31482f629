/* Keeps several calls in flight, and sleeps in its own poll() until their results come. */
#include <kiln.h>
#include <poll.h>
#include <stdio.h>

enum {
    LENGTH = 1 << 20,
    CALLS = 4
};

static kiln_status submit_all(kiln_stream *stream, kiln_buffer *buffer, double *means,
                              kiln_ticket *tickets)
{
    kiln_status status = KILN_OK;
    for (int i = 0; i < CALLS && !status; i++) {
        kiln_arg inputs[] = {kiln_vector("x", buffer, KILN_FLOAT64, LENGTH),
                             kiln_float("power", i + 1)};
        kiln_arg mean = kiln_value("out", &means[i], KILN_FLOAT64);
        status = kiln_submit(stream, "mean(x**power)", inputs, 2, &mean, 1, &tickets[i]);
    }
    return status;
}

static kiln_status print_as_they_come(kiln_stream *stream, const double *means,
                                      const kiln_ticket *tickets)
{
    struct pollfd watched = {.fd = kiln_stream_fd(stream), .events = POLLIN};
    if (watched.fd < 0)
        return KILN_SYSTEM;

    for (int next = 0; next < CALLS;) {
        kiln_status status = kiln_wait(stream, tickets[next], 0, NULL);
        if (status == KILN_TIMEOUT) {
            poll(&watched, 1, -1); /* a real program's other descriptors go here too */
        } else if (status) {
            return status;
        } else {
            printf("mean(x**%d) = %.4f\n", next + 1, means[next]);
            next++;
        }
    }
    return KILN_OK;
}

int main(void)
{
    kiln_connection *kiln;
    kiln_stream *stream;
    kiln_buffer *buffer;
    kiln_ticket tickets[CALLS];
    double means[CALLS];

    int failed = kiln_connect(NULL, &kiln) || kiln_stream_open(kiln, &stream) ||
                 kiln_buffer_create(kiln, KILN_ON_HOST, LENGTH * sizeof(double), &buffer);
    if (!failed) {
        double *x = kiln_buffer_data(buffer);
        for (int i = 0; i < LENGTH; i++)
            x[i] = (double)i / LENGTH;
        failed = submit_all(stream, buffer, means, tickets) ||
                 print_as_they_come(stream, means, tickets);
    }
    if (failed)
        fprintf(stderr, "kiln: %s\n", kiln_error(kiln));
    kiln_close(kiln);
    return failed;
}
