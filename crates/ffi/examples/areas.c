/* Prints the area of Africa twice: from a call on each batch, and from a call on the whole stream. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow_c.h"
#include "geolane.h"

static void check(int status) {
    if (status != 0) {
        fprintf(stderr, "%s\n", geolane_last_error());
        exit(1);
    }
}

/* Returns 0 at the end of the stream. */
static int next(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
    if (stream->get_next(stream, batch) != 0) {
        fprintf(stderr, "%s\n", stream->get_last_error(stream));
        exit(1);
    }
    return batch->release != NULL;
}

static double sum(const struct ArrowArray *column) {
    const uint8_t *valid = column->buffers[0];
    const double *values = column->buffers[1];
    double total = 0;
    for (int64_t row = column->offset; row < column->offset + column->length; row++) {
        total += valid == NULL || (valid[row / 8] >> row % 8 & 1) ? values[row] : 0;
    }
    return total;
}

int main(int argc, char **argv) {
    const char *location = argc > 1 ? argv[1] : "data/countries.parquet";
    const char *options[] = {"where", "continent=Africa", "columns", "name", NULL};
    struct ArrowArrayStream stream, measured;
    struct ArrowSchema schema, area_schema;
    struct ArrowArray batch, areas;

    double total = 0;
    check(geolane_open(location, options, &stream));
    check(stream.get_schema(&stream, &schema));
    while (next(&stream, &batch)) {
        GeolaneArgument geometry = {.schema = &schema, .array = &batch};
        check(geolane_call("area", &geometry, 1, NULL, NULL, &area_schema, &areas));
        total += sum(&areas);
        areas.release(&areas);
        area_schema.release(&area_schema);
    }
    schema.release(&schema);
    stream.release(&stream);
    printf("%.0f km2\n", total / 1e6);

    total = 0;
    check(geolane_open(location, options, &stream));
    check(geolane_call_stream("area", &stream, NULL, 0, NULL, NULL, &measured));
    while (next(&measured, &batch)) {
        total += sum(batch.children[batch.n_children - 1]);
        batch.release(&batch);
    }
    measured.release(&measured);
    printf("%.0f km2\n", total / 1e6);

    check(geolane_open(location, NULL, &stream));
    if (geolane_call_stream("volume", &stream, NULL, 0, NULL, NULL, &measured) != 0) {
        printf("refused: %.26s\n", geolane_last_error());
    }
    return 0;
}
