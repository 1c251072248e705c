#include "base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

uint64_t clock_steady_us(void)
{
    return (uint64_t)read_us(CLOCK_MONOTONIC);
}

uint64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

struct time_text time_format(int64_t wall_ms)
{
    const int64_t end_of_year_9999_ms = 253402300799999;
    int64_t shown_ms = MIN(MAX(wall_ms, 0), end_of_year_9999_ms);
    time_t seconds = shown_ms / 1000;
    struct time_text out;
    struct tm fields;

    size_t size = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&seconds, &fields));
    (void)snprintf(out.text + size, sizeof(out.text) - size, ".%03dZ", (int)(shown_ms % 1000));
    return out;
}

static const char *parse_fraction(const char *at, int *milliseconds)
{
    if (at[0] != '.' || !isdigit((unsigned char)at[1]))
        return at;
    at++;
    for (int worth = 100; isdigit((unsigned char)*at); at++, worth /= 10)
        *milliseconds += (*at - '0') * worth;
    return at;
}

bool time_parse(struct bytes text, int64_t *wall_ms)
{
    char upper[64] = "";
    struct tm fields = {0};
    struct tm zone = {0};
    int milliseconds = 0;

    text = bytes_trim(text);
    if (text.size >= sizeof(upper))
        return false;
    for (size_t i = 0; i < text.size; i++)
        upper[i] = (char)toupper((unsigned char)text.data[i]);

    if (strspn(upper, "0123456789") != strlen("2030"))
        return false; /* strptime would take 30-01-02 for a day in the first century. */
    const char *at = strptime(upper, "%Y-%m-%d", &fields);
    if (at == NULL || (*at != 'T' && *at != ' ') || (at = strptime(at + 1, "%T", &fields)) == NULL)
        return false;
    if (strptime(parse_fraction(at, &milliseconds), "%z", &zone) != upper + text.size)
        return false;

    int day = fields.tm_mday;
    int seconds = fields.tm_sec; /* Kept apart, so that a leap second moves no date. */
    fields.tm_sec = 0;
    *wall_ms = ((int64_t)timegm(&fields) + seconds - zone.tm_gmtoff) * 1000 + milliseconds;
    return fields.tm_mday == day; /* timegm turns 30 February into March. */
}
