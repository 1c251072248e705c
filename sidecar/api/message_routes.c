#include "sidecar/api/message_routes.h"

#include "base/memory.h"
#include "sidecar/deliver/progress.h"

struct inquiry {
    const struct message_route_parts *parts;
    struct http_request *request;
    struct id_text id;
    char *group; /* Or NULL. */
    char *topic;
    int32_t partition;
    int64_t offset;
    json_t *answer;
};

static void end(struct inquiry *inquiry, const struct error *err)
{
    if (err != NULL)
        http_reply_problem(inquiry->request, err, NULL);
    else
        http_reply_json(inquiry->request, 200, json_incref(inquiry->answer));
    json_decref(inquiry->answer);
    free(inquiry->group);
    free(inquiry->topic);
    free(inquiry);
}

static void end_with_consumer(struct inquiry *inquiry, const char *state, const char *letter_id)
{
    json_object_set_new(inquiry->answer, "consumer",
                        json_pack("{so ss ss*}", "group", json_readable(bytes_of(inquiry->group)),
                                  "state", state, "dead_letter", letter_id));
    end(inquiry, NULL);
}

static void on_letter(void *context, const char *letter_id, const struct error *err)
{
    if (err != NULL)
        end(context, err);
    else
        end_with_consumer(context, letter_id != NULL ? "dead" : progress_name(PROGRESS_DONE),
                          letter_id);
}

static void on_commit(void *context, const struct kafka_commit *commit, const struct error *err)
{
    struct inquiry *inquiry = context;

    if (err != NULL) {
        end(inquiry, err);
        return;
    }
    enum progress progress = progress_of(inquiry->offset, commit->offset, commit->metadata);
    const char *subscription =
        subscriptions_name_of_group(inquiry->parts->subscriptions, bytes_of(inquiry->group));

    if (progress == PROGRESS_DONE && subscription != NULL)
        dead_letters_find_at(inquiry->parts->letters, subscription, bytes_of(inquiry->topic),
                             inquiry->partition, inquiry->offset, on_letter, inquiry);
    else
        end_with_consumer(inquiry, progress_name(progress), NULL);
}

static json_t *describe(const char *id, const struct standing *standing)
{
    static const char *const names[] = {
        [STATE_SCHEDULED] = "scheduled",
        [STATE_JOURNALED] = "journaled",
        [STATE_PUBLISHED] = "published",
        [STATE_DEAD] = "dead",
    };
    json_t *answer = json_pack("{ss ss so}", "id", id, "state", names[standing->state], "topic",
                               json_readable(standing->topic));

    if (standing->state == STATE_PUBLISHED) {
        json_object_set_new(answer, "partition", json_integer(standing->partition));
        json_object_set_new(answer, "offset", json_integer(standing->offset));
    } else if (standing->state == STATE_SCHEDULED) {
        json_object_set_new(answer, "deliver_at", json_time(standing->due_ms));
    } else {
        json_object_set_new(answer, "error", json_readable(standing->error));
    }
    return answer;
}

static void end_unknown(struct inquiry *inquiry)
{
    struct error err;

    error_set(&err, ERROR_NOT_FOUND,
              "this sidecar knows no such message: it remembers only those that it accepted "
              "itself, and only the recent ones (publish.tracking_size)");
    end(inquiry, &err);
}

static void on_standing(void *context, const struct standing *standing, const struct error *err)
{
    struct inquiry *inquiry = context;

    if (err != NULL) {
        end(inquiry, err);
        return;
    }
    if (standing->state == STATE_UNKNOWN) {
        end_unknown(inquiry);
        return;
    }
    inquiry->answer = describe(inquiry->id.text, standing);
    if (inquiry->group == NULL || standing->state == STATE_DEAD) {
        end(inquiry, NULL);
    } else if (standing->state != STATE_PUBLISHED) {
        end_with_consumer(inquiry, progress_name(PROGRESS_PENDING), NULL);
    } else {
        inquiry->topic = bytes_to_text(standing->topic);
        inquiry->partition = standing->partition;
        inquiry->offset = standing->offset;
        kafka_admin_read_commit(inquiry->parts->admin, inquiry->group, inquiry->topic,
                                inquiry->partition, on_commit, inquiry);
    }
}

static void show(void *context, struct http_request *request)
{
    struct bytes group = http_query_value(request, "group");
    struct inquiry *inquiry = NEW(struct inquiry);
    struct error err;
    struct id id;

    *inquiry = (struct inquiry){.parts = context, .request = request};
    if (!bytes_is_null(group) && (group.size == 0 || bytes_contain(group, BYTES("\0")))) {
        error_set(&err, ERROR_INVALID, "group must name a consumer group, such as billing.orders");
        end(inquiry, &err);
    } else if (!id_parse(http_path_value(request, "id"), &id)) {
        end_unknown(inquiry);
    } else {
        inquiry->id = id_format(id);
        inquiry->group = bytes_is_null(group) ? NULL : bytes_to_text(group);
        publisher_find(inquiry->parts->publisher, id, on_standing, inquiry);
    }
}

void message_routes_add(struct http_server *server, const struct message_route_parts *parts)
{
    static const char *const query[] = {"group", NULL};
    static const struct http_route routes[] = {
        {"GET", "/v1/messages/{id}", show, query},
        {0},
    };
    struct message_route_parts *kept = NEW(struct message_route_parts);

    *kept = *parts;
    http_server_route(server, routes, 0, kept);
}
