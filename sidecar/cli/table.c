#include "sidecar/cli/table.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/units.h"

enum {
    BRIEF_WIDTH = 60,
    GAP_WIDTH = 2
};

const json_t *member_at(const json_t *object, const char *path)
{
    for (struct bytes rest = bytes_of(path); !bytes_is_null(rest);) {
        struct bytes name = bytes_split(&rest, '.');

        object = json_object_getn(object, name.data, name.size);
    }
    return object;
}

intmax_t member_number(const json_t *object, const char *path)
{
    return json_integer_value(member_at(object, path));
}

static bool is_absent(const json_t *value)
{
    return value == NULL || json_is_null(value);
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t width_of(const struct buffer *text)
{
    size_t width = 0;

    for (size_t i = 0; i < text->size; i++)
        width += starts_character(text->data[i]);
    return width;
}

static void cut(struct buffer *text)
{
    size_t width = 0;

    for (size_t i = 0; i < text->size; i++) {
        width += starts_character(text->data[i]);
        if (width > BRIEF_WIDTH) {
            text->size = i;
            buffer_append(text, BYTES("..."));
            return;
        }
    }
}

static void append_plain(struct buffer *out, const json_t *value)
{
    if (json_is_string(value)) {
        printable_append(out, json_bytes(value));
    } else if (json_is_boolean(value)) {
        buffer_append(out, json_is_true(value) ? BYTES("yes") : BYTES("no"));
    } else {
        CLEANUP(release_memory) char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

        printable_append(out, bytes_of(text));
    }
}

static void append_age(struct buffer *out, int64_t wall_ms)
{
    int64_t age_ms = clock_wall_ms() - wall_ms;
    struct unit_text span = duration_format((uint64_t)llabs(age_ms));

    buffer_printf(out, age_ms >= 0 ? "%s ago" : "in %s", span.text);
}

/* `cell` is empty. */
static void fill(struct buffer *cell, enum cell_form form, const json_t *value)
{
    int64_t wall_ms = 0;

    if (is_absent(value))
        buffer_append_byte(cell, '-');
    else if (form == CELL_AGE && time_parse(json_bytes(value), &wall_ms))
        append_age(cell, wall_ms);
    else if (form == CELL_SECONDS)
        buffer_printf(cell, "%s",
                      duration_format((uint64_t)(json_number_value(value) * 1000)).text);
    else if (form == CELL_SIZE)
        buffer_printf(cell, "%s", size_format((uint64_t)json_integer_value(value)).text);
    else if (!json_is_array(value))
        append_plain(cell, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append(cell, i > 0 ? BYTES(",") : BYTES(""));
        append_plain(cell, json_array_get(value, i));
    }
    if (form == CELL_BRIEF)
        cut(cell);
}

static void print_line(const struct column *columns, const size_t *widths, struct buffer *cells)
{
    for (size_t i = 0; columns[i].heading != NULL; i++) {
        int padding = (int)(widths[i] - width_of(&cells[i]));
        bool to_right = columns[i].form == CELL_NUMBER;
        bool is_last = columns[i + 1].heading == NULL;

        printf("%*s%s%*s", (i > 0 ? GAP_WIDTH : 0) + (to_right ? padding : 0), "",
               buffer_text(&cells[i]), to_right || is_last ? 0 : padding, "");
        buffer_free(&cells[i]);
    }
    putchar('\n');
}

void table_print(const struct column *columns, const json_t *rows)
{
    size_t line_count = json_array_size(rows) + 1;
    size_t count = 0;

    while (columns[count].heading != NULL)
        count++;
    if (line_count == 1 || count == 0)
        return;
    CLEANUP(release_memory) size_t *widths = memory_zeroed(count, sizeof(*widths));
    CLEANUP(release_memory)
    struct buffer *cells = memory_zeroed(line_count * count, sizeof(*cells));

    for (size_t i = 0; i < line_count * count; i++) {
        const struct column *column = &columns[i % count];

        if (i < count)
            buffer_append(&cells[i], bytes_of(column->heading));
        else
            fill(&cells[i], column->form,
                 member_at(json_array_get(rows, i / count - 1), column->path));
        widths[i % count] = MAX(widths[i % count], width_of(&cells[i]));
    }
    for (size_t line = 0; line < line_count; line++)
        print_line(columns, widths, &cells[line * count]);
}

void fields_print(const struct column *fields, const json_t *object)
{
    size_t width = 0;

    for (const struct column *field = fields; field->heading != NULL; field++)
        width = MAX(width, strlen(field->heading));
    for (const struct column *field = fields; field->heading != NULL; field++) {
        CLEANUP(buffer_free) struct buffer cell = {0};
        const json_t *value = member_at(object, field->path);

        if (is_absent(value))
            continue;
        fill(&cell, field->form, value);
        printf("%-*s%s\n", (int)width + GAP_WIDTH, field->heading, buffer_text(&cell));
    }
}

void section_print(const char *title, const struct column *columns, const json_t *rows)
{
    if (json_array_size(rows) == 0)
        return;
    printf("\n%s\n", title);
    table_print(columns, rows);
}

void text_print(struct bytes text)
{
    while (text.size > 0) {
        CLEANUP(buffer_free) struct buffer line = {0};

        printable_append(&line, bytes_split(&text, '\n'));
        puts(buffer_text(&line));
    }
}
