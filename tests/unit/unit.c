#include "tests/unit/unit.h"

void assert_bytes_equal(struct bytes actual, struct bytes expected)
{
    if (!bytes_equal(actual, expected))
        fail_msg("got \"%.*s\"%s, expected \"%.*s\"%s", BYTES_PRINTF(actual),
                 bytes_is_null(actual) ? " (null)" : "", BYTES_PRINTF(expected),
                 bytes_is_null(expected) ? " (null)" : "");
}

void assert_error_mentions(const struct error *err, const char *text)
{
    if (strstr(err->message, text) == NULL)
        fail_msg("\"%s\" does not mention \"%s\"", err->message, text);
}
