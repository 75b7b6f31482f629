#include <kiln.h>
#include <stdio.h>

int main(void)
{
    kiln_connection *kiln;
    kiln_stream *stream;
    kiln_buffer *buffer = NULL;
    kiln_timings timings = KILN_TIMINGS_INIT;
    float sum;
    int failed = kiln_connect(NULL, &kiln) || kiln_stream_open(kiln, &stream) ||
                 kiln_buffer_create(kiln, KILN_ON_HOST, 1000 * sizeof(float), &buffer);
    float *data = kiln_buffer_data(buffer);
    for (int i = 0; !failed && i < 1000; i++)
        data[i] = (float)i;
    kiln_arg x = kiln_vector("x", buffer, KILN_FLOAT32, 1000);
    kiln_arg out = kiln_value("out", &sum, KILN_FLOAT32);
    failed = failed || kiln_reduce(stream, "sum", "2*x + 1", &x, 1, &out, &timings);
    if (failed)
        fprintf(stderr, "kiln: %s\n", kiln_error(kiln));
    else
        printf("%.0f in %.1f us on %s\n", sum, timings.kernel_us, kiln_device(kiln));
    kiln_close(kiln);
    return failed;
}
