#include "tests/bench/tools/tally.h"

#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tool.h"

bool tally_find(struct bytes *text, struct bytes label, size_t digits, uint64_t *number)
{
    const char *found = memmem(text->data, text->size, label.data, label.size);

    if (found == NULL)
        return false;
    *text = bytes_after(*text, (size_t)(found - text->data) + label.size);
    return bytes_to_number(bytes_first(*text, digits), UINT64_MAX, number);
}

bool tally_find_serial(struct bytes *text, uint64_t *serial)
{
    return tally_find(text, BYTES("\"serial\":\""), STENCIL_SERIAL_DIGITS, serial);
}

void tally_add(struct tally *tally, uint64_t serial, uint64_t now_us)
{
    while (tally->seen.size <= serial)
        buffer_append_byte(&tally->seen, 0);
    if (tally->seen.data[serial]) {
        tally->repeats++;
        return;
    }
    tally->seen.data[serial] = 1;
    if (tally->count++ == 0)
        tally->first_us = now_us;
    tally->last_us = now_us;
}

json_t *tally_report(const struct tally *tally)
{
    return json_pack("{sI sI so so}", "count", (json_int_t)tally->count, "repeats",
                     (json_int_t)tally->repeats, "first", tool_seconds(tally->first_us), "last",
                     tool_seconds(tally->last_us));
}
