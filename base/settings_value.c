/* Turns the text of one setting into its field. */
#include <math.h>

#include "base/memory.h"
#include "base/settings_tree.h"
#include "base/units.h"

enum {
    QUOTED_MAX = 64
};

static int refuse(struct bytes text, const char *wanted, struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%.*s\" is not %s",
                     BYTES_PRINTF(bytes_first(text, QUOTED_MAX)), wanted);
}

static int find_word(const char *const *words, struct bytes text)
{
    for (int i = 0; words[i] != NULL; i++) {
        if (bytes_equal_any_case(text, bytes_of(words[i])))
            return i;
    }
    return -1;
}

static int parse_flag(struct bytes text, bool *out, struct error *err)
{
    static const char *const yes[] = {"true", "yes", "on", "1", NULL};
    static const char *const no[] = {"false", "no", "off", "0", NULL};

    *out = find_word(yes, text) >= 0;
    return *out || find_word(no, text) >= 0 ? 0 : refuse(text, "true or false", err);
}

static int parse_choice(const char *const *choices, struct bytes text, int *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer wanted = {0};

    *out = find_word(choices, text);
    if (*out >= 0)
        return 0;
    for (size_t i = 0; choices[i] != NULL; i++)
        buffer_printf(&wanted, "%s %s", i == 0 ? "one of" : ",", choices[i]);
    return refuse(text, buffer_text(&wanted), err);
}

/* Amounts stay below 2^53, where a double is exact, so one type serves every number. */
static int parse_number(enum setting_type type, struct bytes text, double *out, struct error *err)
{
    uint64_t amount = 0;
    int status = 0;

    if (type == SETTING_FACTOR) {
        CLEANUP(release_memory) char *digits = bytes_to_text(text);
        char *end = NULL;

        *out = strtod(digits, &end);
        return *end == '\0' && isfinite(*out) ? 0 : refuse(text, "a number such as 1.5", err);
    }
    if (type == SETTING_DURATION)
        status = duration_parse(text, &amount, err);
    else if (type == SETTING_SIZE)
        status = size_parse(text, &amount, err);
    else if (!bytes_to_number(text, (uint64_t)1 << 53, &amount))
        status = refuse(text, "a whole number such as 1000", err);
    *out = (double)amount;
    return status;
}

static double bound_of(const struct setting *row, const char *text)
{
    struct error err;
    double bound = 0;
    int status = parse_number(row->type, bytes_of(text), &bound, &err);

    INVARIANT(status == 0);
    return bound;
}

static int parse_bounded(const struct setting *row, struct bytes text, void *field,
                         struct error *err)
{
    double number = 0;

    if (parse_number(row->type, text, &number, err) < 0)
        return -1;
    text = bytes_first(text, QUOTED_MAX);
    if (row->min != NULL && number < bound_of(row, row->min))
        return error_set(err, ERROR_INVALID, "\"%.*s\" is too small: the least is %s",
                         BYTES_PRINTF(text), row->min);
    if (row->max != NULL && number > bound_of(row, row->max))
        return error_set(err, ERROR_INVALID, "\"%.*s\" is too large: the most is %s",
                         BYTES_PRINTF(text), row->max);
    if (row->type == SETTING_FACTOR)
        *(double *)field = number;
    else
        *(uint64_t *)field = (uint64_t)number;
    return 0;
}

static int parse(struct settings_loader *loader, const struct setting *row, const char *name,
                 struct bytes text, void *field, struct error *err)
{
    /* An empty variable must not quietly turn off a token or a push. */
    if (text.size == 0 && row->type != SETTING_PROPERTIES)
        return error_set(err, ERROR_INVALID, "the value is empty: give one, or leave it out");
    switch (row->type) {
    case SETTING_FLAG:
        return parse_flag(text, field, err);
    case SETTING_CHOICE:
        return parse_choice(row->choices, text, field, err);
    case SETTING_COUNT:
    case SETTING_FACTOR:
    case SETTING_DURATION:
    case SETTING_SIZE:
        return parse_bounded(row, text, field, err);
    case SETTING_TEXT:
    case SETTING_SECRET:
    case SETTING_TEXTS:
    case SETTING_PROPERTIES:
        *(const char **)field = loader_keep(loader, bytes_to_text(text));
        return row->check != NULL ? row->check(name, *(const char **)field, err) : 0;
    case SETTING_GROUP:
    case SETTING_GROUPS:
        break;
    }
    abort();
}

void setting_conceal(struct error *err, struct bytes value, const char *stand_in)
{
    struct error told = *err;

    for (const char *quote = strchr(told.message, '"'); quote != NULL;
         quote = strchr(quote + 1, '"')) {
        size_t same = 0;

        while (same < value.size && quote[1 + same] == value.data[same])
            same++;
        if (same > 0 && same >= MIN(value.size, 16)) {
            error_set(err, told.kind, "%.*s%s%s", (int)(quote + 1 - told.message), told.message,
                      stand_in, quote + 1 + same);
            return;
        }
    }
}

int setting_parse(struct settings_loader *loader, const struct setting *row, const char *name,
                  const char *text, void *field, struct error *err)
{
    CLEANUP(buffer_free) struct buffer substituted = {0};

    if (settings_substitute(text, &substituted, err) < 0)
        return -1;
    struct bytes whole = buffer_bytes(&substituted);
    struct bytes value = row->type == SETTING_PROPERTIES ? whole : bytes_trim(whole);

    if (parse(loader, row, name, value, field, err) == 0)
        return 0;
    if (row->type == SETTING_SECRET)
        setting_conceal(err, value, "...");
    else if (!bytes_equal(whole, bytes_of(text)))
        setting_conceal(err, value, text); /* Variables and files are where secrets are kept. */
    return -1;
}
