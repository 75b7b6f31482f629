#include "client/cli/bench/results.h"

#include "client/cli/report.h"
#include "client/cli/table.h"
#include "proto/json_file.h"

#include <math.h>
#include <stdio.h>

/* One card's times drift by about this much between runs, so smaller differences mean nothing. */
static const double LEAST_NOISE = 0.005;

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static json_t *percent(double share)
{
    return json_sprintf("%.1f%%", 100 * share);
}

/* The columns that name a case, followed by those of `rest`, which is released. */
static json_t *row_of(const json_t *entry, json_t *rest)
{
    json_t *row =
        json_pack("[o, o, o, o]", json_printable(text_of(entry, "name")),
                  json_printable(text_of(entry, "dtype")), json_printable(text_of(entry, "size")),
                  json_sprintf("%.0f", number_of(entry, "shift")));
    if (json_array_extend(row, rest) != 0) {
        json_decref(row);
        row = NULL;
    }
    json_decref(rest);
    return row;
}

int results_print(json_t *cases)
{
    json_t *rows = json_pack("[[s, s, s, s, s, s, s, s, s, s]]", "CASE", "DTYPE", "SIZE", "SHIFT",
                             "TIME (us)", "NOISE", "GB/s", "COPY GB/s", "OF COPY", "VARIANT");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_t *entry = json_array_get(cases, i);
        double rate = number_of(entry, "gb_per_s"), copy = number_of(entry, "copy_gb_per_s");
        append_or_drop(
            &rows, row_of(entry, json_pack("[o, o, o, o, o, s]",
                                           json_sprintf("%.2f", number_of(entry, "median_us")),
                                           percent(number_of(entry, "noise")),
                                           json_sprintf("%.1f", rate), json_sprintf("%.1f", copy),
                                           percent(rate / copy), text_of(entry, "variant"))));
    }
    return print_table(rows);
}

static int check_results(const char *path, json_t *root)
{
    json_int_t format = json_integer_value(json_object_get(root, "kiln_bench"));
    json_t *cases = json_object_get(root, "cases");
    if (format > BENCH_FORMAT)
        return failed("%s has format %lld, which needs a newer Kiln", path, format);
    if (format != BENCH_FORMAT || !json_is_array(cases))
        return failed("%s holds no benchmark results; kiln bench --json writes them", path);

    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_error_t error;
        json_t *entry = json_array_get(cases, i);
        if (json_unpack_ex(entry, &error, JSON_VALIDATE_ONLY, "{s:s, s:s, s:s, s:I, s:F, s:F}",
                           "name", "dtype", "size", "shift", "median_us", "noise"))
            return failed("%s: case %zu: %s", path, i + 1, error.text);
        if (number_of(entry, "median_us") <= 0)
            return failed("%s: case %zu: median_us is not positive", path, i + 1);
    }
    return EXIT_SUCCESS;
}

static int load_results(const char *path, json_t **root)
{
    struct failure failure;
    if (json_file_load(path, root, &failure))
        return failed("%s: %s", path, failure.message);
    return check_results(path, *root);
}

static json_t *key_of(const json_t *entry)
{
    return json_sprintf("%s %s %.0f %s", text_of(entry, "dtype"), text_of(entry, "size"),
                        number_of(entry, "shift"), text_of(entry, "name"));
}

static json_t *compare_case(const json_t *before, const json_t *after)
{
    double times[] = {number_of(before, "median_us"), number_of(after, "median_us")};
    double noises[] = {number_of(before, "noise"), number_of(after, "noise")};
    double difference = times[1] / times[0] - 1;
    bool same = fabs(difference) <= fmax(noises[0] + noises[1], LEAST_NOISE);
    return json_pack("{s:s, s:s, s:s, s:O, s:f, s:f, s:f, s:f, s:f, s:s}", "name",
                     text_of(before, "name"), "dtype", text_of(before, "dtype"), "size",
                     text_of(before, "size"), "shift", json_object_get(before, "shift"), "a_us",
                     times[0], "a_noise", noises[0], "b_us", times[1], "b_noise", noises[1],
                     "difference", difference, "verdict",
                     same             ? "SAME"
                     : difference < 0 ? "FAST"
                                      : "SLOW");
}

static json_t *compare_cases(const json_t *before, const json_t *after)
{
    json_t *by_key = json_object(), *compared = json_array();
    for (size_t i = 0; i < json_array_size(after); i++) {
        json_t *key = key_of(json_array_get(after, i));
        json_object_set(by_key, json_string_value(key), json_array_get(after, i));
        json_decref(key);
    }
    for (size_t i = 0; i < json_array_size(before); i++) {
        json_t *key = key_of(json_array_get(before, i));
        json_t *match = json_object_get(by_key, json_string_value(key));
        if (match)
            append_or_drop(&compared, compare_case(json_array_get(before, i), match));
        json_decref(key);
    }
    json_decref(by_key);
    return compared;
}

static int print_comparison(const json_t *compared)
{
    json_t *rows = json_pack("[[s, s, s, s, s, s, s, s, s, s]]", "CASE", "DTYPE", "SIZE", "SHIFT",
                             "A (us)", "A NOISE", "B (us)", "B NOISE", "DIFFERENCE", "B IS");
    for (size_t i = 0; i < json_array_size(compared); i++) {
        json_t *entry = json_array_get(compared, i);
        append_or_drop(
            &rows,
            row_of(entry,
                   json_pack("[o, o, o, o, o, s]", json_sprintf("%.2f", number_of(entry, "a_us")),
                             percent(number_of(entry, "a_noise")),
                             json_sprintf("%.2f", number_of(entry, "b_us")),
                             percent(number_of(entry, "b_noise")),
                             json_sprintf("%+.1f%%", 100 * number_of(entry, "difference")),
                             text_of(entry, "verdict"))));
    }
    return print_table(rows);
}

int results_compare(const char *before_path, const char *after_path, bool as_json)
{
    json_t *before = NULL, *after = NULL, *compared = NULL;
    int status = load_results(before_path, &before);
    if (!status)
        status = load_results(after_path, &after);

    if (!status) {
        json_t *a = json_object_get(before, "cases"), *b = json_object_get(after, "cases");
        compared = compare_cases(a, b);
        size_t count = json_array_size(compared);
        if (!count)
            status = failed("%s and %s have no case in common", before_path, after_path);
        else if (count < json_array_size(a) || count < json_array_size(b))
            complain("only %zu cases are in both files", count);
    }
    if (!status && !json_equal(json_object_get(before, "model"), json_object_get(after, "model")))
        complain("the two files come from different devices");
    if (!status)
        status = as_json ? print_json_line(json_pack("{s:O}", "cases", compared))
                         : print_comparison(compared);
    json_decref(compared);
    json_decref(after);
    json_decref(before);
    return status;
}
