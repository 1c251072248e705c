#include "sidecar/deliver/filter.h"

static bool is_listed(struct bytes value, struct bytes list)
{
    if (bytes_equal(value, list))
        return true;
    while (list.size > 0)
        if (bytes_equal(value, bytes_trim(bytes_split(&list, ','))))
            return true;
    return false;
}

bool filter_takes(const struct subscription_filter *filter, const struct message *message)
{
    for (size_t i = 0; i < filter->headers.count; i++) {
        const struct property *wanted = &filter->headers.items[i];
        struct bytes value;

        if (!headers_find(message->headers, bytes_of(wanted->name), &value) ||
            !is_listed(value, bytes_of(wanted->value)))
            return false;
    }
    return filter->tombstones || !bytes_is_null(message->value);
}
