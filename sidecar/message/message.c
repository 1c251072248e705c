#include "sidecar/message/message.h"

void headers_append(struct buffer *headers, struct bytes name, struct bytes value)
{
    pack_bytes(headers, name);
    pack_bytes(headers, value);
}

bool headers_next(struct bytes *rest, struct header *out)
{
    struct unpacker in = {*rest};

    out->name = unpack_bytes(&in);
    out->value = unpack_bytes(&in);
    if (in.failed || bytes_is_null(out->name))
        return false;
    *rest = in.rest;
    return true;
}

bool headers_find(struct bytes headers, struct bytes name, struct bytes *value)
{
    bool found = false;

    for (struct header header; headers_next(&headers, &header);) {
        if (bytes_equal(header.name, name)) {
            *value = header.value;
            found = true;
        }
    }
    return found;
}

static bool headers_are_whole(struct bytes headers)
{
    struct header header;

    while (headers_next(&headers, &header))
        continue;
    return headers.size == 0;
}

size_t message_size(const struct message *message)
{
    return message->key.size + message->value.size + message->headers.size;
}

void message_pack(struct buffer *out, const struct message *message)
{
    pack_bytes(out, message->id);
    pack_bytes(out, message->topic);
    pack_signed(out, message->partition);
    pack_signed(out, message->timestamp_ms);
    pack_bytes(out, message->key);
    pack_bytes(out, message->headers);
    pack_bytes(out, message->value);
}

void message_unpack(struct unpacker *in, struct message *out)
{
    out->id = unpack_bytes(in);
    out->topic = unpack_bytes(in);
    int64_t partition = unpack_signed(in);
    out->partition = (int32_t)partition;
    out->timestamp_ms = unpack_signed(in);
    out->key = unpack_bytes(in);
    out->headers = unpack_bytes(in);
    out->value = unpack_bytes(in);
    if (partition < PARTITION_ANY || partition > INT32_MAX || !headers_are_whole(out->headers))
        in->failed = true;
}

size_t message_copy_size(const struct message *source)
{
    return source->id.size + source->topic.size + message_size(source);
}

struct message message_copy(const struct message *source, char *memory)
{
    struct message copy = *source;
    struct bytes *parts[] = {&copy.id, &copy.topic, &copy.key, &copy.headers, &copy.value};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (bytes_is_null(*parts[i]))
            continue;
        parts[i]->data = memcpy(memory, parts[i]->data, parts[i]->size);
        memory += parts[i]->size;
    }
    return copy;
}

static bool is_topic_character(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '.' || byte == '_' || byte == '-';
}

int topic_check(struct bytes topic, struct error *err)
{
    if (topic.size == 0 || topic.size > TOPIC_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "a topic name has 1 to %d characters, not %zu",
                         TOPIC_SIZE_MAX, topic.size);
    if (bytes_equal(topic, BYTES(".")) || bytes_equal(topic, BYTES("..")))
        return error_set(err, ERROR_INVALID, "a topic cannot be named \".\" or \"..\"");
    for (size_t i = 0; i < topic.size; i++)
        if (!is_topic_character(topic.data[i]))
            return error_set(err, ERROR_INVALID,
                             "\"%.*s\" is not a topic name: Kafka allows only letters, digits, "
                             "\".\", \"_\" and \"-\", and character %zu is none of them",
                             BYTES_PRINTF(topic), i + 1);
    return 0;
}
