/* What a transaction is to do: one table of steps, whatever its type. Any thread. */
#pragma once

#include "sidecar/message/publication.h"

enum {
    STEPS_MAX = 99, /* A branch id has two digits. */
    TRANSACTION_FORMAT = 1
};

/* The numbers of this file's enums are stored. */
enum transaction_type {
    TYPE_MESSAGE,
    TYPE_SAGA,
    TYPE_TCC,
    TYPE_COUNT,
};

/* A step's first call runs before the decision, and one of the other two after it. */
enum role {
    ROLE_FIRST,
    ROLE_CONFIRM,
    ROLE_UNDO,
    ROLE_COUNT,
};

/* All that sets the three types apart. */
struct course {
    const char *name;
    const char *list;            /* The field of the definition that makes its steps. */
    const char *ops[ROLE_COUNT]; /* NULL for a role that the type does not have. */
    bool in_order;               /* Each first call waits for the one before. */
    bool asks;                   /* The first call only asks for the decision, after the timeout. */
    uint64_t timeout_ms;         /* The default; 0 for none. */
};

extern const struct course courses[TYPE_COUNT];

enum call_kind {
    CALL_NONE,
    CALL_HTTP,
    CALL_PUBLISH,
};

/* A view. */
struct step_call {
    enum call_kind kind;
    struct bytes target;  /* The URL, or the first message's topic. */
    struct bytes headers; /* Packed by headers_append. */
    struct bytes body;    /* Null if it names none. Of a publish, the packed messages. */
    uint64_t messages;
};

struct transaction_step {
    struct bytes name;
    struct step_call calls[ROLE_COUNT];
};

/* It is held in its stored form, which the steps point into. */
struct definition {
    struct buffer packed;
    enum transaction_type type;
    uint64_t timeout_ms;
    struct transaction_step *steps;
    size_t count;
};

/* The stored form is a head and then the steps, so adding a step is appending. */
void definition_pack_head(struct buffer *out, enum transaction_type type, uint64_t timeout_ms);
void step_pack(struct buffer *out, const struct transaction_step *step);
/* Without bodies, headers and queries: what is kept after the end. */
void definition_pack_outline(struct buffer *out, const struct definition *definition);

/* Takes `*packed`, which may hold any bytes. Free `*out` after a failure too. */
bool definition_unpack(struct buffer *packed, struct definition *out);
void definition_free(struct definition *definition);

/* Copies `step`, and moves the others. */
void definition_append(struct definition *definition, const struct transaction_step *step);
/* The step of that name, or NULL. */
const struct transaction_step *definition_find(const struct definition *definition,
                                               struct bytes name);
bool step_equals(const struct transaction_step *a, const struct transaction_step *b);

void call_pack_message(struct buffer *out, const struct publication_entry *entry);
/* Takes the first message off the body of a publish. False at the end. */
bool call_next_message(struct bytes *rest, struct publication_entry *out);

/* The target without its query, which may hold a secret. */
struct bytes call_shown_target(const struct step_call *call);

struct branch_id {
    char text[24];
};

/* "01" for the first step. */
struct branch_id branch_id_of(size_t step);
/* As people see it: a transactional message has the branch "00". */
struct branch_id branch_id_shown(const struct definition *definition, size_t step);
