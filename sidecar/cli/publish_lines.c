#include "sidecar/cli/publish_lines.h"

#include <errno.h>
#include <unistd.h>

#include "base/memory.h"
#include "sidecar/cli/table.h"
#include "sidecar/message/json_form.h"

enum {
    READ_SIZE = 256 * 1024,
    BATCH_LINES_MAX = 2000
};

struct feed {
    const struct client *client;
    struct message model;
    struct buffer headers; /* The model's. */
    struct buffer members; /* Further ones of each message's JSON form. */
    struct buffer target;
    const char *separator;
    size_t batch_lines; /* Halved whenever the sidecar finds a batch too large. */
    size_t lines_done;
    size_t accepted;
    size_t refused;
    struct progress progress;
};

struct batch {
    struct buffer body;
    size_t lines;
    size_t messages;
};

static int add_line(const struct feed *feed, struct bytes line, struct batch *batch,
                    struct error *err)
{
    struct message message = feed->model;

    if (feed->lines_done + batch->lines == 0)
        line = bytes_skip_bom(line);
    if (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    if (bytes_trim(line).size == 0)
        return 0;
    if (feed->separator != NULL)
        message.key = bytes_split(&line, feed->separator[0]);
    if (bytes_is_null(line))
        return error_set(err, ERROR_INVALID, "it has no \"%s\" after its key", feed->separator);
    message.value = line;
    buffer_append_byte(&batch->body, '{');
    json_form_write(&batch->body, &message, ENCODING_BASE64);
    buffer_append(&batch->body, buffer_bytes(&feed->members));
    buffer_append(&batch->body, BYTES("}\n"));
    batch->messages++;
    return 0;
}

/* A bad line fails only a batch that it would begin, so that all lines before it are sent. */
static int fill_batch(const struct feed *feed, struct bytes *rest, struct batch *batch,
                      struct error *err)
{
    for (; rest->size > 0 && batch->lines < feed->batch_lines; batch->lines++) {
        struct bytes after = *rest;

        if (add_line(feed, bytes_split(&after, '\n'), batch, err) < 0)
            return batch->lines == 0 ? -1 : 0;
        *rest = after;
    }
    return 0;
}

static int send_batch(struct feed *feed, const struct batch *batch, struct error *err)
{
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct api_call call = {"POST", buffer_text(&feed->target), "application/x-ndjson",
                            buffer_bytes(&batch->body)};

    if (client_call(feed->client, call, &answer, err) < 0)
        return -1;
    CLEANUP(release_json) json_t *receipts = client_parse(buffer_bytes(&answer), err);
    const json_t *confirmed = member_at(receipts, "messages");

    if (receipts == NULL)
        return -1;
    for (size_t i = 0; i < json_array_size(confirmed); i++)
        feed->refused += member_at(json_array_get(confirmed, i), "error") != NULL;
    feed->accepted += batch->messages;
    if (feed->client->json)
        client_print_json(buffer_bytes(&answer));
    progress_tell(&feed->progress, "%zu published", feed->accepted);
    return 0;
}

static int send_lines(struct feed *feed, struct bytes lines, struct error *err)
{
    while (lines.size > 0) {
        struct batch batch = {0};
        struct bytes rest = lines;
        bool sent = fill_batch(feed, &rest, &batch, err) == 0 &&
                    (batch.messages == 0 || send_batch(feed, &batch, err) == 0);

        buffer_free(&batch.body);
        if (sent) {
            feed->lines_done += batch.lines;
            lines = rest;
        } else if (err->kind == ERROR_TOO_LARGE && batch.lines > 1) {
            feed->batch_lines = batch.lines / 2;
        } else {
            return -1;
        }
    }
    return 0;
}

/* Whatever a read brings is sent at once, so a slow pipe does not wait for a batch to fill. */
static int send_input(struct feed *feed, struct error *err)
{
    CLEANUP(buffer_free) struct buffer input = {0};

    while (input.size <= feed->client->config.limits.request_size) {
        char *fresh = buffer_reserve(&input, READ_SIZE);
        ssize_t size = read(STDIN_FILENO, fresh, READ_SIZE);

        if (size < 0)
            return error_set(err, ERROR_REFUSED, "cannot read standard input: %s", strerror(errno));
        if (size == 0)
            return send_lines(feed, buffer_bytes(&input), err);
        const char *last_end = memrchr(fresh, '\n', (size_t)size);

        input.size += (size_t)size;
        if (last_end == NULL)
            continue;
        size_t whole_size = (size_t)(last_end + 1 - input.data);

        if (send_lines(feed, bytes_at(input.data, whole_size), err) < 0)
            return -1;
        input.size -= whole_size;
        memmove(input.data, last_end + 1, input.size);
    }
    return error_set(err, ERROR_TOO_LARGE, "it is over limits.request_size");
}

static void add_member(struct buffer *members, const char *name, const char *text)
{
    if (text == NULL)
        return;
    buffer_printf(members, ",\"%s\":", name);
    json_append(members, json_readable(bytes_of(text)));
}

static int read_options(struct feed *feed, struct error *err)
{
    const struct invocation *invocation = feed->client->invocation;
    const char *content_type = invocation_value(invocation, "--content-type");
    const char *partition = invocation_value(invocation, "--partition");
    uint64_t number = 0;

    feed->separator = invocation_value(invocation, "--key-separator");
    if (feed->separator != NULL && (strlen(feed->separator) != 1 || feed->model.key.size > 0))
        return error_set(err, ERROR_INVALID,
                         "--key-separator is one ASCII character, in place of --key");
    if (invocation_value(invocation, "--idempotency-key") != NULL)
        return error_set(err, ERROR_INVALID,
                         "--idempotency-key is for one message: give a value or --file");
    if (partition != NULL && !bytes_to_number(bytes_of(partition), INT32_MAX, &number))
        return error_set(err, ERROR_INVALID, "--partition is a number, from 0");
    if (partition != NULL)
        buffer_printf(&feed->members, ",\"partition\":%ju", (uintmax_t)number);
    add_member(&feed->members, "delay", invocation_value(invocation, "--delay"));
    add_member(&feed->members, "deliver_at", invocation_value(invocation, "--deliver-at"));
    if (content_type != NULL)
        headers_append(&feed->headers, BYTES("content-type"), bytes_of(content_type));
    buffer_append(&feed->headers, feed->model.headers);
    feed->model.headers = buffer_bytes(&feed->headers);
    return 0;
}

static void feed_free(struct feed *feed)
{
    buffer_free(&feed->headers);
    buffer_free(&feed->members);
    buffer_free(&feed->target);
}

int publish_lines(const struct client *client, const struct message *model, const char *confirm,
                  struct error *err)
{
    CLEANUP(feed_free) struct feed feed = {client, *model, .batch_lines = BATCH_LINES_MAX};

    if (read_options(&feed, err) < 0)
        return -1;
    buffer_append(&feed.target, BYTES("/v1/messages"));
    target_add(&feed.target, "confirm", confirm);
    if (isatty(STDIN_FILENO))
        command_note("Type a message a line, and end with Ctrl-D.");
    if (send_input(&feed, err) < 0) {
        bool is_open = err->kind == ERROR_IO || err->kind == ERROR_TIMEOUT;

        return error_wrap(err, "%zu published; stopped at line %zu%s", feed.accepted,
                          feed.lines_done + 1, is_open ? ", from which more may be stored" : "");
    }
    if (feed.refused > 0)
        return error_set(err, ERROR_REFUSED,
                         "Kafka refused %zu of %zu messages: see outrider dead-letters list",
                         feed.refused, feed.accepted);
    if (!client->json)
        command_say("%zu published", feed.accepted);
    return 0;
}
