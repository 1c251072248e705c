#include "sidecar/cli/letter_options.h"

bool letter_filters_add(const struct invocation *invocation, struct buffer *target)
{
    static const struct command_option filters[] = {LETTER_FILTER_OPTIONS};
    size_t size = target->size;

    for (size_t i = 0; i < COUNT_OF(filters); i++)
        target_add(target, filters[i].name + strlen("--"),
                   invocation_value(invocation, filters[i].name));
    return target->size > size;
}
