#include "sidecar/kafka/record.h"

struct message kafka_record_view(const rd_kafka_message_t *record, struct bytes topic,
                                 struct buffer *headers)
{
    struct message message = {
        .topic = topic,
        .key = bytes_at(record->key, record->key_len),
        .value = bytes_at(record->payload, record->len),
        .timestamp_ms = rd_kafka_message_timestamp(record, NULL),
        .partition = record->partition,
    };
    rd_kafka_headers_t *all = NULL;
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;

    headers->size = 0;
    if (rd_kafka_message_headers(record, &all) == RD_KAFKA_RESP_ERR_NO_ERROR) {
        for (size_t i = 0; rd_kafka_header_get_all(all, i, &name, &value, &size) == 0; i++) {
            if (strcmp(name, KAFKA_ID_HEADER) == 0)
                message.id = bytes_at(value, size);
            else
                headers_append(headers, bytes_of(name), bytes_at(value, size));
        }
    }
    message.headers = buffer_bytes(headers);
    return message;
}
