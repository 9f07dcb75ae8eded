/* Generated from src/lib.rs. To update it, run the tests with UPDATE_HEADER=1. */

#ifndef GEOLANE_H
#define GEOLANE_H

#include <stddef.h>

/* Define these by including the header of any Arrow library, or examples/arrow_c.h. */
struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

/**
 * One argument of a function.
 */
typedef struct GeolaneArgument {
  /**
   * For geometry or a column of numbers, its schema. It stays the caller's.
   */
  const struct ArrowSchema *schema;
  /**
   * Its values. They are moved from the caller, also if the call fails, since the result may share their buffers.
   */
  struct ArrowArray *array;
  /**
   * A distance in the first, or a box as xmin, ymin, xmax and ymax.
   */
  double numbers[4];
} GeolaneArgument;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The message of the last failure on this thread. It is valid until the next one.
 */
const char *geolane_last_error(void);

/**
 * Opens a file, folder, glob or URL as a stream of record batches, and returns 0, or else an errno value.
 *
 * `options` is NULL, or names and values in turn and then NULL: `{"bbox", "5,45,30,62", "measures", "area", NULL}`.
 *
 * # Safety
 * Strings are UTF-8 and end in a zero byte, and `out` can be written to.
 */
int geolane_open(const char *location, const char *const *options, struct ArrowArrayStream *out);

/**
 * Calls a function by name, and returns 0, or else an errno value.
 *
 * Geometry is a GeoArrow array, native or WKB, or a record batch that has one. An array of one row stands for all rows.
 * `metric` and `crs` may be NULL, for "auto" and for the CRS that the schema has.
 *
 * # Safety
 * Strings are UTF-8 and end in a zero byte, there are `count` arguments, their Arrow structures are valid, and the
 * outputs can be written to.
 */
int geolane_call(const char *function,
                 const struct GeolaneArgument *arguments,
                 size_t count,
                 const char *metric,
                 const char *crs,
                 struct ArrowSchema *out_schema,
                 struct ArrowArray *out_array);

/**
 * Calls a function on each batch of a stream, and gives a stream with the result as one more column.
 *
 * The first argument is the geometry of `input`, and `arguments` are the others, each of one row. `input` is moved from
 * the caller, also if the call fails. Geometry in the result is WKB, so that all batches have one type.
 *
 * # Safety
 * As for `geolane_call`, and `input` is a valid stream.
 */
int geolane_call_stream(const char *function,
                        struct ArrowArrayStream *input,
                        const struct GeolaneArgument *arguments,
                        size_t count,
                        const char *metric,
                        const char *crs,
                        struct ArrowArrayStream *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GEOLANE_H */
