/* Gives written settings their meaning, by the tables. Of two for one name, the later wins. */
#include "base/memory.h"
#include "base/settings_hint.h"
#include "base/settings_tree.h"

/* A struct or one of its fields, and what was written for it. */
struct scope {
    struct settings_loader *loader;
    const char *path;            /* Its full name; empty at the top. */
    const char *origin;          /* Where it starts, or NULL if it was not written. */
    struct written_list written; /* Named from here down: "" is the thing itself. */
};

static int fill_struct(struct scope scope, const struct setting_table *table, void *out,
                       struct error *err);

static const char *join(struct settings_loader *loader, const char *path, const char *name)
{
    const char *dot = path[0] != '\0' && name[0] != '\0' ? "." : "";

    return loader_keep(loader, text_format("%s%s%s", path, dot, name));
}

/* Says where the fault in `err` was written. */
static int blame(struct scope scope, const char *origin, const char *name, struct error *err)
{
    const char *path = join(scope.loader, scope.path, name);

    if (path[0] != '\0')
        error_wrap(err, "%s", path);
    return origin != NULL ? error_wrap(err, "%s", origin) : -1;
}

static int refuse(struct scope scope, const struct written *written, const char *cause,
                  struct error *err)
{
    error_set(err, ERROR_INVALID, "%s", cause);
    return blame(scope, written->origin, written->name, err);
}

static bool is_value(const struct written *written)
{
    return written->kind == WRITTEN_TEXT || written->kind == WRITTEN_LIST;
}

static bool resets(const struct written *written, const char *name)
{
    return written->kind == WRITTEN_NOTHING && name_below(name, written->name) != NULL;
}

static void keep_only_defaults(struct written_list *list)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].is_default)
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static struct scope narrow(struct scope scope, const char *name)
{
    struct scope inner = {.loader = scope.loader, .path = join(scope.loader, scope.path, name)};

    for (size_t i = 0; i < scope.written.count; i++) {
        struct written written = scope.written.items[i];

        if (resets(&written, name))
            keep_only_defaults(&inner.written);
        else if ((written.name = name_below(written.name, name)) != NULL)
            written_append(scope.loader, &inner.written, written);
    }
    if (inner.written.count > 0)
        inner.origin = inner.written.items[0].origin;
    return inner;
}

/* A row's name, and the sections that it implies: "retry" for "retry.attempts". */
static void offer_names(struct settings_loader *loader, struct hint *hint, const char *path,
                        const struct setting_table *table, bool with_sections)
{
    for (const struct setting *row = table->rows; row->name != NULL; row++) {
        const char *name = join(loader, path, row->name);
        const char *typed_below = strchr(hint->typed, '.');
        const char *dot = strrchr(name, '.');

        if (row->type != SETTING_GROUP || with_sections)
            hint_offer(hint, name);
        if (dot != NULL && with_sections)
            hint_offer(hint, loader_keep(loader, bytes_to_text(bytes_at(name, dot - name))));
        if (row->type == SETTING_GROUP)
            offer_names(loader, hint, name, row->table, with_sections);
        if (typed_below != NULL && (row->type == SETTING_GROUPS || row->type == SETTING_PROPERTIES))
            hint_offer(hint, join(loader, name, typed_below + 1));
    }
}

static bool is_known(const struct setting_table *table, const struct written *written)
{
    if (written->name[0] == '\0')
        return !is_value(written);
    for (const struct setting *row = table->rows; row->name != NULL; row++) {
        if (name_below(written->name, row->name) != NULL ||
            (name_below(row->name, written->name) != NULL && !is_value(written)))
            return true;
    }
    return false;
}

static int refuse_unknown(struct scope scope, const struct setting_table *table,
                          const struct written *written, struct error *err)
{
    struct hint hint = {.typed = written->name};

    for (const struct setting *row = table->rows; row->name != NULL; row++) {
        if (written->name[0] == '\0' || name_below(row->name, written->name) != NULL) {
            error_set(err, ERROR_INVALID, "this takes no value, but settings such as %s",
                      join(scope.loader, scope.path, row->name));
            return blame(scope, written->origin, written->name, err);
        }
    }
    offer_names(scope.loader, &hint, "", table, written->kind != WRITTEN_TEXT);
    return error_set(err, ERROR_INVALID, "%s: unknown setting \"%s\": the nearest is \"%s\"",
                     written->origin, join(scope.loader, scope.path, written->name),
                     join(scope.loader, scope.path, hint.nearest));
}

static int fill_value(struct scope scope, const struct setting *row, void *field, struct error *err)
{
    struct written last = {.kind = WRITTEN_NOTHING};

    for (size_t i = 0; i < scope.written.count; i++) {
        last = scope.written.items[i];
        if (last.name[0] != '\0' || last.kind == WRITTEN_LIST || last.kind == WRITTEN_SECTION) {
            last.name = "";
            return refuse(scope, &last, "this takes one value, with no list or settings below it",
                          err);
        }
    }
    const char *text = last.kind == WRITTEN_TEXT ? last.text : row->preset;
    if (text != NULL && setting_parse(scope.loader, row, row->name, text, field, err) < 0)
        return blame(scope, last.origin, "", err);
    return 0;
}

/* librdkafka takes a list, such as its brokers, with commas between the items. */
static const char *property_text(struct settings_loader *loader, const struct written *written)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (written->kind == WRITTEN_TEXT)
        return written->text;
    for (size_t i = 0; i < written->children.count; i++) {
        if (written->children.items[i].kind != WRITTEN_TEXT)
            return NULL;
        buffer_printf(&text, "%s%s", i > 0 ? "," : "", written->children.items[i].text);
    }
    return loader_keep(loader, text_copy(buffer_text(&text)));
}

static bool is_replaced(struct written_list written, size_t place)
{
    const char *name = written.items[place].name;

    for (size_t i = place + 1; i < written.count; i++) {
        if (strcmp(written.items[i].name, name) == 0 || resets(&written.items[i], name))
            return true;
    }
    return false;
}

static bool stays_unread(const struct settings_loader *loader, const struct setting *row,
                         const char *text)
{
    const char *dot = strrchr(row->name, '.');

    return bytes_equal(bytes_of(dot != NULL ? dot + 1 : row->name), bytes_of(loader->unread)) &&
           strstr(text, "${") != NULL;
}

static int fill_properties(struct scope scope, const struct setting *row, struct properties *out,
                           struct error *err)
{
    out->items =
        loader_keep(scope.loader, memory_zeroed(scope.written.count + 1, sizeof(*out->items)));
    for (size_t i = 0; i < scope.written.count; i++) {
        const struct written *written = &scope.written.items[i];

        out->has_blank |= !is_value(written) && written->name[0] != '\0';
        if (!is_value(written) || is_replaced(scope.written, i))
            continue;
        if (written->name[0] == '\0')
            return refuse(scope, written, "this takes lines of \"name: value\" below it", err);
        const char *text = property_text(scope.loader, written);
        if (text == NULL)
            return refuse(scope, written, "this takes one value, or a list of plain values", err);

        struct property *property = &out->items[out->count++];
        *property = (struct property){written->name, text};
        if (!stays_unread(scope.loader, row, text) &&
            setting_parse(scope.loader, row, written->name, text, &property->value, err) < 0)
            return blame(scope, written->origin, written->name, err);
    }
    return 0;
}

static int gather_items(struct scope scope, struct written_list *items, struct error *err)
{
    for (size_t i = 0; i < scope.written.count; i++) {
        struct written written = scope.written.items[i];

        if (written.name[0] == '\0') {
            if (items_replace(scope.loader, written, items, err) < 0)
                return -1;
            continue;
        }
        struct written *item = items_find(scope.loader, items, &written);
        if (item == NULL)
            return refuse(scope, &written, "the list is not that long: places count from 0", err);
        if (written.name[0] != '\0')
            written_append(scope.loader, &item->children, written);
        else if (is_value(&written))
            *item = written;
        else if (written.is_argument)
            return refuse(scope, &scope.written.items[i],
                          "an item has no default: to leave it out, set the whole list", err);
    }
    return 0;
}

/* One text may hold several, with commas between them: that is all a variable can do. */
static int add_texts(struct scope scope, const struct setting *row, const struct written *item,
                     struct written_list *texts, struct error *err)
{
    const struct setting whole_row = {.type = SETTING_TEXT};
    const char *whole = NULL;

    if (item->kind != WRITTEN_TEXT || item->children.count > 0)
        return refuse(scope, item, "this takes a list of plain values, such as [a, b]", err);
    if (setting_parse(scope.loader, &whole_row, row->name, item->text, &whole, err) < 0)
        return blame(scope, item->origin, "", err);
    for (struct bytes rest = bytes_of(whole); rest.size > 0;) {
        struct written text = *item;

        text.text = loader_keep(scope.loader, bytes_to_text(bytes_trim(bytes_split(&rest, ','))));
        if (text.text[0] == '\0')
            continue;
        if (row->check != NULL && row->check(row->name, text.text, err) < 0) {
            if (strcmp(whole, item->text) != 0)
                setting_conceal(err, bytes_of(text.text), item->text);
            return blame(scope, item->origin, "", err);
        }
        written_append(scope.loader, texts, text);
    }
    return 0;
}

static int fill_texts(struct scope scope, const struct setting *row, struct texts *out,
                      struct error *err)
{
    struct written_list items = {0};
    struct written_list texts = {0};

    if (gather_items(scope, &items, err) < 0)
        return -1;
    if (scope.written.count == 0 && row->preset != NULL)
        written_append(scope.loader, &items,
                       (struct written){.kind = WRITTEN_TEXT, .name = "", .text = row->preset});
    for (size_t i = 0; i < items.count; i++) {
        if (add_texts(scope, row, &items.items[i], &texts, err) < 0)
            return -1;
    }
    out->items = loader_keep(scope.loader, memory_zeroed(texts.count + 1, sizeof(*out->items)));
    for (; out->count < texts.count; out->count++)
        out->items[out->count] = texts.items[out->count].text;
    return 0;
}

static int fill_groups(struct scope scope, const struct setting *row, struct groups *out,
                       struct error *err)
{
    struct written_list items = {0};

    if (gather_items(scope, &items, err) < 0)
        return -1;
    out->items = loader_keep(scope.loader, memory_zeroed(items.count + 1, row->table->size));
    for (; out->count < items.count; out->count++) {
        const struct written *item = &items.items[out->count];
        const char *name = item_name(item);

        if (item->kind != WRITTEN_SECTION)
            return refuse(scope, item, "this takes a list, each item starting with \"- name: \"",
                          err);
        if (name == NULL)
            name = loader_keep(scope.loader, text_format("%zu", out->count));
        struct scope inner = {scope.loader, join(scope.loader, scope.path, name), item->origin,
                              item->children};
        if (fill_struct(inner, row->table, (char *)out->items + out->count * row->table->size,
                        err) < 0)
            return -1;
    }
    return 0;
}

static int fill_field(struct scope scope, const struct setting *row, void *field, struct error *err)
{
    switch (row->type) {
    case SETTING_TEXTS:
        return fill_texts(scope, row, field, err);
    case SETTING_PROPERTIES:
        return fill_properties(scope, row, field, err);
    case SETTING_GROUP:
        return fill_struct(scope, row->table, field, err);
    case SETTING_GROUPS:
        return fill_groups(scope, row, field, err);
    default:
        return fill_value(scope, row, field, err);
    }
}

static bool is_missing(struct scope scope, const struct setting *row, const void *field)
{
    if (row->type == SETTING_TEXTS)
        return ((const struct texts *)field)->count == 0;
    return scope.written.count == 0;
}

static int fill_struct(struct scope scope, const struct setting_table *table, void *out,
                       struct error *err)
{
    for (size_t i = 0; i < scope.written.count; i++) {
        if (!is_known(table, &scope.written.items[i]))
            return refuse_unknown(scope, table, &scope.written.items[i], err);
    }
    for (const struct setting *row = table->rows; row->name != NULL; row++) {
        struct scope inner = narrow(scope, row->name);
        void *field = (char *)out + row->at;

        if (fill_field(inner, row, field, err) < 0)
            return -1;
        if (row->required && is_missing(inner, row, field)) {
            error_set(err, ERROR_INVALID, "\"%s\" is missing", row->name);
            return blame(scope, scope.origin, "", err);
        }
    }
    if (table->check != NULL && table->check(out, err) < 0)
        return blame(scope, scope.origin, "", err);
    return 0;
}

int settings_fill(struct settings_loader *loader, const struct setting_table *table, void *out,
                  struct error *err)
{
    struct scope top = {.loader = loader, .path = "", .written = loader->all};

    memset(out, 0, table->size);
    return fill_struct(top, table, out, err);
}
