#include "base/settings_tree.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"

enum {
    FILE_SIZE_MAX = 1024 * 1024,
    NAME_SIZE_MAX = 250
};

struct settings_loader *settings_loader_new(void)
{
    return NEW(struct settings_loader);
}

void settings_loader_free(struct settings_loader *loader)
{
    for (size_t i = 0; i < loader->allocation_count; i++)
        free(loader->allocations[i]);
    free(loader->allocations);
    free(loader);
}

void *loader_keep(struct settings_loader *loader, void *memory)
{
    loader->allocations = memory_grow(loader->allocations, &loader->allocation_capacity,
                                      loader->allocation_count + 1, sizeof(void *));
    loader->allocations[loader->allocation_count++] = memory;
    return memory;
}

void written_append(struct settings_loader *loader, struct written_list *list, struct written item)
{
    if (list->count == list->capacity) {
        list->capacity = MAX(4, 2 * list->capacity);
        struct written *items = loader_keep(loader, memory_zeroed(list->capacity, sizeof(item)));

        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = item;
}

const char *name_below(const char *name, const char *section)
{
    size_t size = strlen(section);

    if (strncmp(name, section, size) != 0)
        return NULL;
    if (name[size] == '.')
        return name + size + 1;
    return name[size] == '\0' ? "" : NULL;
}

const char *name_read(struct settings_loader *loader, struct bytes text, struct error *err)
{
    char *name = loader_keep(loader, memory_zeroed(NAME_SIZE_MAX + 1, 1));
    size_t size = 0;

    for (size_t i = 0; i < text.size; i++) {
        char letter = text.data[i];

        if (size == NAME_SIZE_MAX) {
            error_set(err, ERROR_INVALID, "a name is longer than %d characters", NAME_SIZE_MAX);
            return NULL;
        }
        if (letter == '[' || letter == '.') {
            name[size++] = '.';
        } else if (isalnum((unsigned char)letter) || letter == '_' || letter == '-') {
            name[size++] = letter;
        } else if (letter != ']') {
            /* What follows may be a password that lost its colon, so it is not shown. */
            error_set(err, ERROR_INVALID,
                      "a name goes on after \"%s\" with a character other than a letter, a digit, "
                      "\".\", \"_\" or \"-\": is a colon or a space missing?",
                      name);
            return NULL;
        }
    }
    if (size > 0 && name[size - 1] != '.')
        return name;
    error_set(err, ERROR_INVALID, "a name is missing%s%s", size > 0 ? " after " : "", name);
    return NULL;
}

int settings_read_file(const char *path, struct buffer *out, struct error *err)
{
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return error_set(err, ERROR_INVALID, "cannot read %s: %s", path, strerror(errno));
    size_t size = fread(buffer_reserve(out, FILE_SIZE_MAX + 1), 1, FILE_SIZE_MAX + 1, file);
    int failure = ferror(file) ? errno : 0;

    (void)fclose(file);
    if (failure != 0)
        return error_set(err, ERROR_INVALID, "cannot read %s: %s", path, strerror(failure));
    if (size > FILE_SIZE_MAX)
        return error_set(err, ERROR_TOO_LARGE, "%s is larger than the limit of 1MiB", path);
    out->size += size;
    return 0;
}

int settings_add_file(struct settings_loader *loader, const char *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer yaml = {0};

    if (settings_read_file(path, &yaml, err) < 0)
        return -1;
    return settings_add_yaml(loader, path, buffer_bytes(&yaml), err);
}

void settings_add_value(struct settings_loader *loader, const char *origin, const char *name,
                        const char *value)
{
    struct written written = {
        .kind = value != NULL ? WRITTEN_TEXT : WRITTEN_NOTHING,
        .name = loader_keep(loader, text_copy(name)),
        .origin = loader_keep(loader, text_copy(origin)),
        .text = value != NULL ? loader_keep(loader, text_copy(value)) : NULL,
    };

    written_append(loader, &loader->all, written);
}

void settings_add_default(struct settings_loader *loader, const char *origin, const char *name,
                          const char *value)
{
    settings_add_value(loader, origin, name, value);
    loader->all.items[loader->all.count - 1].is_default = true;
}

int settings_add_assignment(struct settings_loader *loader, const char *assignment,
                            struct error *err)
{
    struct bytes value = bytes_of(assignment);
    struct bytes name_text = bytes_trim(bytes_split(&value, '='));

    if (bytes_is_null(value))
        return error_set(err, ERROR_INVALID,
                         "--set takes NAME=VALUE, as in --set journal.path=/data");
    const char *name = name_read(loader, name_text, err);
    if (name == NULL)
        return error_wrap(err, "--set");
    settings_add_value(loader, "--set", name, value.size > 0 ? value.data : NULL);
    loader->all.items[loader->all.count - 1].is_argument = true;
    return 0;
}

void settings_forget(struct settings_loader *loader, const char *name)
{
    struct written_list *all = &loader->all;
    size_t kept = 0;

    for (size_t i = 0; i < all->count; i++) {
        if (name_below(all->items[i].name, name) == NULL)
            all->items[kept++] = all->items[i];
    }
    all->count = kept;
}

void settings_leave_unread(struct settings_loader *loader, const char *name)
{
    loader->unread = name;
}
