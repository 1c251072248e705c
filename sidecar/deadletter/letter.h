/* What a dead letter is. No I/O; any thread. */
#pragma once

#include "base/json.h"
#include "sidecar/message/park.h"

enum {
    LETTER_ID_SIZE = 32,
    LETTER_POSITION_SIZE = 16, /* The part of an id that its position decides. */
    LETTER_KEY_SHOWN_MAX = 256,
    LETTER_MESSAGE_ID_SHOWN_MAX = 128,
    LETTER_ERROR_MAX = 256,
    LETTER_NAME_MAX = 256,
    LETTER_HISTORY_MAX = 20,
};

/* Hexadecimal digits: a hash of where the message failed, then one of its content. So parking twice
 * makes one letter, yet another message at the same position gets its own. */
struct letter_id {
    char text[LETTER_ID_SIZE + 1];
};

bool letter_id_parse(struct bytes text, struct letter_id *out);

static inline struct bytes letter_id_bytes(const struct letter_id *id)
{
    return bytes_at(id->text, LETTER_ID_SIZE);
}

struct letter_position {
    struct bytes app;
    struct bytes subscription; /* Null if it failed in publishing. */
    struct bytes topic;
    int32_t partition;
    int64_t offset; /* -1 if it never was in Kafka. */
};

/* What the ids of all letters from this position begin with. */
struct letter_id letter_id_prefix(const struct letter_position *position);

/* What a list shows: a view, of bounded size whatever the message. */
struct letter_summary {
    struct letter_id id;
    enum failure_source source;
    struct letter_position position;
    struct bytes message_id; /* Null if there is none, or it is too long to show. */
    struct bytes key;        /* Its start. */
    bool key_is_cut;
    uint64_t key_hash; /* Of the whole key. */
    struct bytes error;
    uint64_t attempts;
    uint64_t replays; /* That failed. */
    int64_t dead_at_ms;
    uint64_t size;  /* Of the message. */
    uint64_t parts; /* 0 unless it is stored split. */
};

const char *letter_source_name(enum failure_source source);
bool letter_source_parse(struct bytes name, enum failure_source *out);
uint64_t letter_key_hash(struct bytes key);

/* Fills in the fields that follow from the message. */
void letter_summarize_message(struct letter_summary *summary, const struct message *message);

/* Unpacking points into the input. */
void letter_summary_pack(struct buffer *out, const struct letter_summary *summary);
void letter_summary_unpack(struct unpacker *in, struct letter_summary *out);

/* A whole letter, which owns its bytes. */
struct letter {
    struct letter_summary summary;
    struct message message;
    json_t *history; /* An array of failed attempts, oldest first. */
    struct buffer memory;
};

/* Copies `summary` and `message`, and takes `history`. */
struct letter *letter_new(const struct letter_summary *summary, const struct message *message,
                          json_t *history);
void letter_free(struct letter *letter); /* Takes NULL too. */

struct letter *letter_of_failure(const char *app, const struct failure *failure, int64_t now_ms);

/* The same letter with the attempts of a failed replay added. Ignores the failure's message. */
struct letter *letter_after_replay(const struct letter *letter, const struct failure *failure,
                                   int64_t now_ms);
