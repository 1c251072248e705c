/* Turns YAML into written settings, with the names of nested mappings joined by dots. */
#include <yaml.h>

#include "base/memory.h"
#include "base/settings_tree.h"

/* A few aliases can describe an enormous or an endless document. */
enum {
    DEPTH_MAX = 32,
    VALUES_MAX = 20000
};

struct reader {
    struct settings_loader *loader;
    const char *source;
    bool has_lines;
    yaml_document_t document;
    size_t values;
};

/* Where the pairs of a mapping go. */
struct target {
    struct written_list *list;
    size_t first; /* Earlier items came from weaker sources. */
    const char *prefix;
    bool merging; /* Under "<<", a name that is set already keeps its value. */
    int depth;
};

static int read_mapping(struct reader *reader, const yaml_node_t *node, struct target target,
                        struct error *err);

static const char *origin_at(struct reader *reader, size_t line)
{
    if (!reader->has_lines)
        return reader->source;
    return loader_keep(reader->loader, text_format("%s, line %zu", reader->source, line + 1));
}

static int refuse(struct reader *reader, yaml_mark_t place, const char *cause, struct error *err)
{
    return error_set(err, ERROR_INVALID, "%s: %s", origin_at(reader, place.line), cause);
}

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    return yaml_document_get_node(&reader->document, index);
}

static struct bytes scalar_of(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return BYTES_NULL;
    return bytes_at(node->data.scalar.value, node->data.scalar.length);
}

static bool is_nothing(const yaml_node_t *node)
{
    if (node == NULL)
        return true;
    struct bytes text = scalar_of(node);

    return !bytes_is_null(text) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (text.size == 0 || bytes_equal(text, BYTES("~")) ||
            bytes_equal_any_case(text, BYTES("null")));
}

static int check_limits(struct reader *reader, yaml_mark_t place, int depth, size_t values,
                        struct error *err)
{
    if (depth > DEPTH_MAX)
        return refuse(reader, place, "this nests more than 32 deep, or holds an alias of itself",
                      err);
    if (values > VALUES_MAX)
        return refuse(reader, place, "there are more than 20,000 values, aliases included", err);
    return 0;
}

static int count_value(struct reader *reader, const yaml_node_t *node, int depth, struct error *err)
{
    return check_limits(reader, node->start_mark, depth, ++reader->values, err);
}

/* Of a mapping it reads only the kind, since the caller knows where the pairs go. */
static int read_value(struct reader *reader, const yaml_node_t *node, int depth,
                      struct written *out, struct error *err)
{
    if (count_value(reader, node, depth, err) < 0)
        return -1;
    if (!bytes_start_with(bytes_of((const char *)node->tag), BYTES("tag:yaml.org,")))
        return refuse(reader, node->start_mark, "a value that starts with \"!\" needs quotes", err);
    if (node->type == YAML_MAPPING_NODE) {
        out->kind = WRITTEN_SECTION;
    } else if (node->type == YAML_SEQUENCE_NODE) {
        out->kind = WRITTEN_LIST;
        for (const yaml_node_item_t *at = node->data.sequence.items.start;
             at < node->data.sequence.items.top; at++) {
            const yaml_node_t *child = node_at(reader, *at);
            struct written item = {.name = "", .origin = origin_at(reader, child->start_mark.line)};
            struct target target = {.list = &item.children, .prefix = "", .depth = depth + 1};

            if (read_value(reader, child, depth + 1, &item, err) < 0 ||
                (item.kind == WRITTEN_SECTION && read_mapping(reader, child, target, err) < 0))
                return -1;
            written_append(reader->loader, &out->children, item);
        }
    } else if (!is_nothing(node)) {
        out->kind = WRITTEN_TEXT;
        out->text = loader_keep(reader->loader, bytes_to_text(scalar_of(node)));
        if (strlen(out->text) != node->data.scalar.length)
            return refuse(reader, node->start_mark, "a value cannot hold a zero byte", err);
    }
    return 0;
}

static const struct written *find_earlier(struct target target, const char *name)
{
    for (size_t i = target.first; i < target.list->count; i++) {
        if (strcmp(target.list->items[i].name, name) == 0)
            return &target.list->items[i];
    }
    return NULL;
}

/* Of two settings the later wins, but the order within a file says nothing. So a list or a section
 * goes before any dotted name that reaches into it. */
static void add_before_its_parts(struct reader *reader, struct target target, struct written whole)
{
    size_t place = target.first;

    written_append(reader->loader, target.list, whole);
    struct written *items = target.list->items;

    while (name_below(items[place].name, whole.name) == NULL)
        place++;
    memmove(&items[place + 1], &items[place], (target.list->count - 1 - place) * sizeof(whole));
    items[place] = whole;
}

static int read_pair(struct reader *reader, const yaml_node_t *key, const yaml_node_t *value,
                     struct target target, struct error *err)
{
    struct written written = {.origin = origin_at(reader, key->start_mark.line)};
    const char *name = name_read(reader->loader, scalar_of(key), err);

    if (name == NULL)
        return error_wrap(err, "%s", written.origin);
    if (target.depth == 0 && bytes_start_with(bytes_of(name), BYTES("x-")))
        return 0; /* A place for anchors. */
    written.name = loader_keep(reader->loader, text_format("%s%s", target.prefix, name));

    const struct written *earlier = find_earlier(target, written.name);
    if (earlier != NULL && target.merging)
        return count_value(reader, value, target.depth, err);
    if (earlier != NULL)
        return error_set(err, ERROR_INVALID, "%s: %s is set twice, first in %s: remove one",
                         written.origin, written.name, earlier->origin);
    if (read_value(reader, value, ++target.depth, &written, err) < 0)
        return -1;
    add_before_its_parts(reader, target, written);
    if (written.kind != WRITTEN_SECTION)
        return 0;
    target.prefix = loader_keep(reader->loader, text_format("%s.", written.name));
    return read_mapping(reader, value, target, err);
}

static int read_merge(struct reader *reader, const yaml_node_t *node, struct target target,
                      struct error *err)
{
    target.merging = true;
    if (count_value(reader, node, ++target.depth, err) < 0)
        return -1;
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(reader, node, target, err);
    if (node->type != YAML_SEQUENCE_NODE)
        return refuse(reader, node->start_mark,
                      "\"<<\" takes an alias of a mapping, such as *defaults", err);
    for (const yaml_node_item_t *at = node->data.sequence.items.start;
         at < node->data.sequence.items.top; at++) {
        if (read_merge(reader, node_at(reader, *at), target, err) < 0)
            return -1;
    }
    return 0;
}

static int read_mapping(struct reader *reader, const yaml_node_t *node, struct target target,
                        struct error *err)
{
    const yaml_node_t *merged = NULL;

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        const yaml_node_t *value = node_at(reader, pair->value);

        if (!bytes_equal(scalar_of(key), BYTES("<<"))) {
            if (read_pair(reader, key, value, target, err) < 0)
                return -1;
        } else if (merged != NULL) {
            return refuse(reader, key->start_mark,
                          "\"<<\" is set twice: write <<: [*first, *second]", err);
        } else {
            merged = value;
        }
    }
    return merged != NULL ? read_merge(reader, merged, target, err) : 0;
}

/* libyaml names the rule that is broken. This guesses at the slip behind it, which may be on the
 * line before. */
static const char *remedy_near(struct bytes yaml, size_t line)
{
    static const struct {
        const char *sign;
        const char *remedy;
    } slips[] = {
        {"\t", ": indent with spaces, not tabs"},
        {"\xc2\xa0", ": replace the no-break space, which looks like a space, with a plain one"},
        {"```", ": remove the Markdown fence"},
        {"${", ": within [] or {}, put \"${...}\" in quotes"},
    };
    struct bytes before = BYTES("");
    struct bytes text = bytes_split(&yaml, '\n');

    for (size_t i = 0; i < line && !bytes_is_null(yaml); i++) {
        before = text;
        text = bytes_split(&yaml, '\n');
    }
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        struct bytes sign = bytes_of(slips[i].sign);

        if (bytes_contain(text, sign) || bytes_contain(before, sign))
            return slips[i].remedy;
    }
    return ": look at the indentation, and for a space after each colon, here and above";
}

static int refuse_syntax(struct reader *reader, const yaml_parser_t *parser, struct bytes yaml,
                         struct error *err)
{
    size_t line = parser->problem_mark.line;
    const char *remedy = remedy_near(yaml, line);

    if (parser->error == YAML_READER_ERROR) {
        remedy = ": save it as UTF-8";
        for (size_t i = 0; i < MIN(parser->problem_offset, yaml.size); i++)
            line += yaml.data[i] == '\n';
    } else if (parser->error == YAML_COMPOSER_ERROR) {
        remedy = ": a value that starts with \"*\" or \"&\" needs quotes, unless it is an alias";
    }
    CLEANUP(buffer_free) struct buffer context = {0};
    if (parser->context != NULL)
        buffer_printf(&context, " (%s from line %zu)", parser->context,
                      parser->context_mark.line + 1);
    return error_set(err, ERROR_INVALID, "%s: this is not valid YAML: %s%s%s",
                     origin_at(reader, line), parser->problem, buffer_text(&context), remedy);
}

/* A second document would be passed over without a word, so it is refused. */
static int expect_end(struct reader *reader, yaml_parser_t *parser, struct bytes yaml,
                      struct error *err)
{
    for (;;) {
        CLEANUP(yaml_document_delete) yaml_document_t document = {0};

        if (!yaml_parser_load(parser, &document))
            return refuse_syntax(reader, parser, yaml, err);
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        if (root == NULL)
            return 0;
        if (!is_nothing(root))
            return refuse(reader, root->start_mark,
                          "a second document starts: remove the \"---\" above", err);
    }
}

static void parser_open(yaml_parser_t *parser, struct bytes yaml)
{
    int ready = yaml_parser_initialize(parser);

    INVARIANT(ready);
    yaml_parser_set_input_string(parser, (const unsigned char *)yaml.data, yaml.size);
}

/* libyaml takes quadratic time to load deep nesting or many anchors, so this looks first. It leaves
 * broken syntax to the load. */
static int check_outline(struct reader *reader, struct bytes yaml, struct error *err)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser = {0};
    size_t nodes = 0; /* At least half of them are values, and the others names. */
    int depth = -1;

    parser_open(&parser, yaml);
    for (;;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};

        if (!yaml_parser_parse(&parser, &event) || event.type == YAML_STREAM_END_EVENT)
            return 0;
        bool opens =
            event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
        bool closes = event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT;

        depth += opens - closes;
        nodes += opens || event.type == YAML_SCALAR_EVENT || event.type == YAML_ALIAS_EVENT;
        if (check_limits(reader, event.start_mark, depth, nodes / 2, err) < 0)
            return -1;
    }
}

static int reader_load(struct reader *reader, struct bytes yaml, struct error *err)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser = {0};

    if (check_outline(reader, yaml, err) < 0)
        return -1;
    parser_open(&parser, yaml);
    if (!yaml_parser_load(&parser, &reader->document))
        return refuse_syntax(reader, &parser, yaml, err);
    return expect_end(reader, &parser, yaml, err);
}

static void reader_close(struct reader *reader)
{
    yaml_document_delete(&reader->document);
}

int settings_add_yaml(struct settings_loader *loader, const char *file_name, struct bytes yaml,
                      struct error *err)
{
    CLEANUP(reader_close)
    struct reader reader = {.loader = loader, .source = file_name, .has_lines = true};
    struct target target = {.list = &loader->all, .first = loader->all.count, .prefix = ""};

    if (reader_load(&reader, yaml, err) < 0)
        return -1;
    const yaml_node_t *root = yaml_document_get_root_node(&reader.document);
    if (is_nothing(root))
        return 0;
    if (root->type != YAML_MAPPING_NODE)
        return refuse(&reader, root->start_mark,
                      "settings are lines of \"name: value\", as in \"app: billing\"", err);
    return read_mapping(&reader, root, target, err);
}

int written_parse_list(struct settings_loader *loader, struct written *value, struct error *err)
{
    CLEANUP(reader_close) struct reader reader = {.loader = loader, .source = value->origin};

    if (reader_load(&reader, bytes_of(value->text), err) < 0)
        return -1;
    return read_value(&reader, yaml_document_get_root_node(&reader.document), 0, value, err);
}
