/* The items of a list as it was written, which later settings name by place or by name. */
#include "base/settings_tree.h"

const char *item_name(const struct written *item)
{
    const char *name = NULL;

    for (size_t i = 0; i < item->children.count; i++) {
        if (strcmp(item->children.items[i].name, "name") == 0)
            name = item->children.items[i].text;
    }
    return name;
}

struct written *items_find(struct settings_loader *loader, struct written_list *items,
                           struct written *written)
{
    struct bytes rest = bytes_of(written->name);
    struct bytes first = bytes_split(&rest, '.');
    const char *below = bytes_is_null(rest) ? "" : rest.data;
    uint64_t place = items->count;
    bool is_place = bytes_to_number(first, UINT32_MAX, &place);
    size_t longest = 0;

    for (size_t i = 0; i < items->count; i++) {
        const char *name = item_name(&items->items[i]);

        if (name != NULL && strlen(name) > longest && name_below(written->name, name) != NULL) {
            place = i;
            longest = strlen(name);
            below = name_below(written->name, name);
        }
    }
    if (place > items->count)
        return NULL;
    if (place == items->count) {
        struct written item = {.kind = WRITTEN_SECTION, .name = "", .origin = written->origin};
        struct written name = {.kind = WRITTEN_TEXT, .name = "name", .origin = written->origin};

        name.text = loader_keep(loader, bytes_to_text(first));
        if (!is_place)
            written_append(loader, &item.children, name);
        written_append(loader, items, item);
    }
    written->name = below;
    return &items->items[place];
}

int items_replace(struct settings_loader *loader, struct written value, struct written_list *items,
                  struct error *err)
{
    *items = (struct written_list){0};
    if (value.kind == WRITTEN_TEXT && value.is_argument && value.text[0] == '[' &&
        written_parse_list(loader, &value, err) < 0)
        return -1;
    for (size_t i = 0; i < value.children.count; i++)
        written_append(loader, items, value.children.items[i]);
    if (value.kind == WRITTEN_TEXT)
        written_append(loader, items, value);
    return 0;
}
