#include "sidecar/cli/letter_options.h"

bool letter_filters_add(const struct invocation *invocation, const char *until,
                        struct buffer *target)
{
    static const struct command_option filters[] = {LETTER_FILTER_OPTIONS};
    size_t size = target->size;

    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        const char *name = filters[i].name + strlen("--");
        bool is_replaced = until != NULL && strcmp(name, "until") == 0;

        target_add(target, name,
                   is_replaced ? until : invocation_value(invocation, filters[i].name));
    }
    return target->size > size;
}
