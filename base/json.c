#include "base/json.h"

#include "base/clock.h"
#include "base/encoding.h"

json_t *json_readable(struct bytes text)
{
    if (bytes_is_null(text))
        return json_null();
    CLEANUP(buffer_free) struct buffer repaired = {0};

    utf8_repair(&repaired, text);
    return json_stringn(buffer_bytes(&repaired).data, repaired.size);
}

json_t *json_time(int64_t wall_ms)
{
    return json_string(time_format(wall_ms).text);
}

static int append_part(const char *part, size_t size, void *out)
{
    buffer_append(out, bytes_at(part, size));
    return 0;
}

void json_append(struct buffer *out, json_t *value)
{
    int status = json_dump_callback(value, append_part, out,
                                    JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    INVARIANT(status == 0);
    json_decref(value);
}
