#include "tests/bench/tools/stencil.h"

#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "tests/bench/tools/tool.h"

enum blank_kind {
    BLANK_SERIAL,
    BLANK_UNIQUE,
    BLANK_KEY,
    BLANK_TIME,
};

static const char *const BLANK_NAMES[] = {
    [BLANK_SERIAL] = "<serial-no>",
    [BLANK_UNIQUE] = "<unique-no>",
    [BLANK_KEY] = "<key-no>",
    [BLANK_TIME] = "<microseconds>",
};

struct blank {
    enum blank_kind kind;
    char *digits;
    size_t width;
};

struct pattern {
    char *text;
    size_t size;
    struct blank *blanks;
    size_t blank_count;
};

struct stencil {
    struct pattern *patterns;
    size_t pattern_count;
    uint64_t key_count;
    uint64_t patterns_filled;
    uint64_t serials_filled;
    uint64_t keys_filled;
};

static struct pattern pattern_of(char *text)
{
    struct pattern pattern = {.text = text, .size = strlen(text)};
    size_t capacity = 0;

    for (enum blank_kind kind = 0; kind < COUNT_OF(BLANK_NAMES); kind++) {
        const char *name = BLANK_NAMES[kind];

        for (char *at = strstr(text, name); at != NULL; at = strstr(at + 1, name)) {
            pattern.blanks = memory_grow(pattern.blanks, &capacity, pattern.blank_count + 1,
                                         sizeof *pattern.blanks);
            pattern.blanks[pattern.blank_count++] = (struct blank){kind, at, strlen(name)};
        }
    }
    return pattern;
}

struct stencil *stencil_open(char **arguments)
{
    const char *path = tool_text(arguments, "stencil");
    FILE *file = fopen(path, "re");
    struct stencil *stencil = NEW(struct stencil);
    size_t capacity = 0;
    char *text = NULL;
    size_t room = 0;

    if (file == NULL)
        tool_fail("open %s: %s", path, strerror(errno));
    for (; getdelim(&text, &room, '\0', file) > 0; text = NULL) {
        stencil->patterns = memory_grow(stencil->patterns, &capacity, stencil->pattern_count + 1,
                                        sizeof *stencil->patterns);
        stencil->patterns[stencil->pattern_count++] = pattern_of(text);
    }
    free(text);
    fclose(file);
    stencil->key_count = tool_number(arguments, "keys");
    if (stencil->pattern_count == 0 || stencil->key_count == 0)
        tool_fail("a stencil needs at least one pattern and one key");
    return stencil;
}

void stencil_free(struct stencil *stencil)
{
    for (size_t i = 0; i < stencil->pattern_count; i++) {
        free(stencil->patterns[i].text);
        free(stencil->patterns[i].blanks);
    }
    free(stencil->patterns);
    free(stencil);
}

static uint64_t number_for(struct stencil *stencil, enum blank_kind kind, uint64_t now_us)
{
    switch (kind) {
    case BLANK_SERIAL:
        return stencil->serials_filled++;
    case BLANK_UNIQUE:
        return stencil->patterns_filled;
    case BLANK_KEY:
        return stencil->keys_filled++ % stencil->key_count;
    case BLANK_TIME:
        return now_us;
    }
    abort();
}

struct bytes stencil_next(struct stencil *stencil, uint64_t now_us)
{
    struct pattern *pattern = &stencil->patterns[stencil->patterns_filled % stencil->pattern_count];

    for (size_t i = 0; i < pattern->blank_count; i++) {
        const struct blank *blank = &pattern->blanks[i];
        uint64_t number = number_for(stencil, blank->kind, now_us);

        for (size_t place = blank->width; place-- > 0; number /= 10)
            blank->digits[place] = (char)('0' + number % 10);
    }
    stencil->patterns_filled++;
    return bytes_at(pattern->text, pattern->size);
}
