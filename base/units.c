#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"

struct unit {
    const char *name;
    uint64_t worth;
};

/* Each table runs from large to small, and ends with an empty row. */
static const struct unit durations[] = {
    {"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}, {0},
};
static const struct unit sizes[] = {
    {"TiB", 1ULL << 40},
    {"TB", 1000000000000},
    {"GiB", 1 << 30},
    {"GB", 1000000000},
    {"MiB", 1 << 20},
    {"MB", 1000000},
    {"KiB", 1 << 10},
    {"kB", 1000},
    {"B", 1},
    {"Ti", 1ULL << 40},
    {"Gi", 1 << 30},
    {"Mi", 1 << 20},
    {"Ki", 1 << 10},
    {"", 1},
    {0},
};

/* Amounts stay exact as doubles, and sums of a few cannot overflow. */
static const double AMOUNT_MAX = 0x1p53;

static int is_numeric(int byte)
{
    return isdigit(byte) || byte == '.';
}

static struct bytes take_while(struct bytes *rest, int (*belongs)(int))
{
    size_t size = 0;

    while (size < rest->size && belongs((unsigned char)rest->data[size]))
        size++;
    struct bytes taken = bytes_first(*rest, size);
    *rest = bytes_trim(bytes_after(*rest, size));
    return taken;
}

/* Takes a number and its unit off `*rest`, and adds their worth to `*total`. */
static bool take_amount(struct bytes *rest, const struct unit *unit, double *total)
{
    if (rest->size == 0)
        return false;
    CLEANUP(release_memory) char *digits = bytes_to_text(take_while(rest, is_numeric));
    struct bytes name = take_while(rest, isalpha);
    char *end = NULL;
    double number = strtod(digits, &end);

    while (unit->name != NULL && !bytes_equal_any_case(name, bytes_of(unit->name)))
        unit++;
    *total += number * (double)unit->worth;
    return end != digits && *end == '\0' && unit->name != NULL && *total <= AMOUNT_MAX;
}

int duration_parse(struct bytes text, uint64_t *duration_ms, struct error *err)
{
    struct bytes rest = bytes_trim(text);
    double total = 0;

    if (!bytes_equal(rest, BYTES("0"))) {
        do {
            if (!take_amount(&rest, durations, &total))
                return error_set(err, ERROR_INVALID,
                                 "\"%.*s\" is not a duration: write a number and a unit (ms, s, m, "
                                 "h or d), such as 30s",
                                 BYTES_PRINTF(bytes_first(text, 64)));
        } while (rest.size > 0);
    }
    *duration_ms = (uint64_t)llround(total);
    return 0;
}

int size_parse(struct bytes text, uint64_t *size, struct error *err)
{
    struct bytes rest = bytes_trim(text);
    double total = 0;

    if (!take_amount(&rest, sizes, &total) || rest.size > 0)
        return error_set(err, ERROR_INVALID,
                         "\"%.*s\" is not a size: write a number and a unit (B, kB, KiB, MB, MiB, "
                         "GB or GiB), such as 32MiB",
                         BYTES_PRINTF(bytes_first(text, 64)));
    *size = (uint64_t)llround(total);
    return 0;
}

static struct unit_text format(uint64_t amount, const struct unit *unit)
{
    struct unit_text out;

    while (unit->worth > MAX(amount, 1))
        unit++;
    (void)snprintf(out.text, sizeof(out.text), "%.10g%s",
                   round((double)amount * 10 / (double)unit->worth) / 10, unit->name);
    return out;
}

struct unit_text duration_format(uint64_t duration_ms)
{
    return duration_ms == 0 ? (struct unit_text){"0s"} : format(duration_ms, durations);
}

struct unit_text size_format(uint64_t size)
{
    return format(size, sizes);
}
