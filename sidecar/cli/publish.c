/* `outrider publish`: what its options mean, and publishing one message. */
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "http/percent.h"
#include "sidecar/cli/publish_lines.h"
#include "sidecar/cli/table.h"

/* The options that are request headers when there is one message. */
static const struct {
    const char *option;
    const char *header;
} plain_headers[] = {
    {"--content-type", "Content-Type"},
    {"--partition", "Outrider-Partition"},
    {"--delay", "Outrider-Delay"},
    {"--deliver-at", "Outrider-Deliver-At"},
    {"--idempotency-key", "Idempotency-Key"},
};

/* Packs those of --header. One without "=" has a null value. */
static void read_kafka_headers(const struct invocation *invocation, struct buffer *out)
{
    for (size_t i = 0; i < invocation->options.count; i++) {
        if (strcmp(invocation->options.items[i].name, "--header") != 0)
            continue;
        struct bytes value = bytes_of(invocation->options.items[i].value);
        struct bytes name = bytes_split(&value, '=');

        headers_append(out, name, value);
    }
}

static void add_kafka_headers(struct buffer *lines, struct bytes packed)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    for (struct header header; headers_next(&packed, &header);) {
        buffer_append(&list, list.size > 0 ? BYTES(",") : BYTES(""));
        percent_encode(&list, header.name, "");
        buffer_append(&list, bytes_is_null(header.value) ? BYTES("") : BYTES("="));
        percent_encode(&list, header.value, "");
    }
    if (list.size > 0)
        http_lines_append(lines, BYTES("Outrider-Headers"), buffer_bytes(&list));
}

static int make_request_headers(const struct invocation *invocation, const struct message *model,
                                struct buffer *lines, struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};

    for (size_t i = 0; i < COUNT_OF(plain_headers); i++) {
        struct bytes value = bytes_of(invocation_value(invocation, plain_headers[i].option));

        if (bytes_is_null(value))
            continue;
        if (!http_value_is_valid(value))
            return error_set(err, ERROR_INVALID, "%s must be one line of printable ASCII",
                             plain_headers[i].option);
        http_lines_append(lines, bytes_of(plain_headers[i].header), value);
    }
    percent_encode(&key, model->key, "");
    if (!bytes_is_null(model->key))
        http_lines_append(lines, BYTES("Outrider-Key"), buffer_bytes(&key));
    if (invocation_value(invocation, "--tombstone") != NULL)
        http_lines_append(lines, BYTES("Outrider-Tombstone"), BYTES("true"));
    add_kafka_headers(lines, model->headers);
    return 0;
}

static int read_file(const char *path, size_t size_max, struct buffer *out, struct error *err)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    int status = 0;

    if (file == NULL)
        return error_set(err, ERROR_INVALID, "cannot open %s: %s", path, strerror(errno));
    while (!feof(file) && !ferror(file) && out->size <= size_max)
        out->size += fread(buffer_reserve(out, 64 * KIB), 1, 64 * KIB, file);
    if (ferror(file))
        status = error_set(err, ERROR_INVALID, "cannot read %s: %s", path, strerror(errno));
    else if (out->size > size_max)
        status = error_set(err, ERROR_TOO_LARGE, "%s is over limits.request_size, %zu bytes", path,
                           size_max);
    (void)fclose(file);
    return status;
}

static void print_receipt(const json_t *receipt)
{
    static const struct column position[] = {
        {"Id", "id"}, {"Topic", "topic"}, {"Partition", "partition"}, {"Offset", "offset"}, {0},
    };

    if (member_at(receipt, "offset") != NULL)
        fields_print(position, receipt);
    else
        text_print(json_bytes(member_at(receipt, "id")));
}

static int publish_one(const struct client *client, const struct message *model,
                       const char *confirm, struct error *err)
{
    const struct invocation *invocation = client->invocation;
    const char *path = invocation_value(invocation, "--file");
    CLEANUP(buffer_free) struct buffer target = {0};
    CLEANUP(buffer_free) struct buffer headers = {0};
    CLEANUP(buffer_free) struct buffer value = {0};

    if (invocation_value(invocation, "--key-separator") != NULL)
        return error_set(err, ERROR_INVALID,
                         "--key-separator is for lines of standard input: use --key");
    if (make_request_headers(invocation, model, &headers, err) < 0 ||
        (path != NULL && read_file(path, client->config.limits.request_size, &value, err) < 0))
        return -1;
    buffer_append(&value, model->value);
    buffer_printf(&target, "/v1/topics/%.*s/messages", BYTES_PRINTF(model->topic));
    target_add(&target, "confirm", confirm);
    struct api_call call = {"POST", buffer_text(&target), .body = buffer_bytes(&value),
                            .headers = buffer_bytes(&headers)};

    return client_show(client, call, print_receipt, err);
}

static int publish(const struct client *client, struct error *err)
{
    const struct invocation *invocation = client->invocation;
    struct texts operands = invocation->operands;
    const char *confirm = invocation_value(invocation, "--confirm") != NULL ? "kafka" : NULL;
    int sources = (operands.count == 2) + (invocation_value(invocation, "--file") != NULL) +
                  (invocation_value(invocation, "--tombstone") != NULL);
    CLEANUP(buffer_free) struct buffer headers = {0};

    if (operands.count < 1 || operands.count > 2)
        return error_set(err, ERROR_INVALID,
                         "publish takes a topic and at most one value, as in: outrider publish "
                         "orders '{\"total\": 5}'");
    if (sources > 1)
        return error_set(err, ERROR_INVALID, "give only one of a value, --file and --tombstone");
    read_kafka_headers(invocation, &headers);
    struct message model = {
        .topic = bytes_of(operands.items[0]),
        .key = bytes_of(invocation_value(invocation, "--key")),
        .value = bytes_of(operands.count == 2 ? operands.items[1] : NULL),
        .headers = buffer_bytes(&headers),
    };

    if (topic_check(model.topic, err) < 0)
        return -1;
    return sources == 1 ? publish_one(client, &model, confirm, err)
                        : publish_lines(client, &model, confirm, err);
}

const struct command publish_command = {
    .name = "publish",
    .operands = "TOPIC [VALUE]",
    .summary = "Publish a message, or each line of standard input",
    .details =
        "A VALUE, a --file or a --tombstone is one message, byte for byte, and its id is\n"
        "printed. Without them, each line of standard input that is not blank is a message,\n"
        "in order and without its line end.",
    .options =
        (const struct command_option[]){
            {"--key", "KEY", "The key (default: none)"},
            {"--key-separator", "CHAR", "Each line is a key, this character and the value"},
            {"--header", "NAME=VALUE", "A Kafka header; may be repeated"},
            {"--content-type", "TYPE", "The header content-type"},
            {"--file", "FILE", "The whole file is the value; - is standard input"},
            {"--tombstone", NULL, "A null value"},
            {"--partition", "NUMBER", "A fixed partition"},
            {"--delay", "DURATION", "Hold it in the journal for this long"},
            {"--deliver-at", "TIME", "Hold it in the journal until this RFC 3339 time"},
            {"--idempotency-key", "KEY", "Make it safe to repeat the command for one message"},
            {"--confirm", NULL, "Wait until Kafka has it, and not only the journal"},
            {0},
        },
    .work = publish,
};
