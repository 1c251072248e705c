#include "sidecar/mirror/survey.h"

#include "base/log.h"
#include "base/memory.h"

enum {
    RETRY_MS = 500
};

static void enter(struct survey *survey, enum survey_state state, const char *trouble)
{
    survey->state = state;
    text_replace(&survey->trouble, trouble);
    survey->changed(survey->context);
}

static void retry(struct survey *survey, const char *trouble)
{
    timer_start(survey->retry, RETRY_MS);
    enter(survey, SURVEY_DELAYED, trouble);
}

static void fail(struct survey *survey, const struct error *err)
{
    if (survey->state == SURVEY_BEGUN)
        log_warning("mirror %s waits: %s", survey->leg->settings->name, err->message);
    retry(survey, err->message);
}

static void on_far_members(void *context, struct texts members, const struct error *err)
{
    struct survey *survey = context;

    if (err != NULL) {
        fail(survey, err);
        return;
    }
    for (size_t i = 0; i < members.count; i++) {
        if (strcmp(members.items[i], survey->near_member) == 0) {
            enter(survey, SURVEY_ONE_CLUSTER, NULL);
            return;
        }
    }
    if (survey->leg->far.name.size == 0)
        log_warning("mirror %s: the two clusters have one cluster id, so it passes on no copies "
                    "from a third site until mirror.site names the far one",
                    survey->leg->settings->name);
    enter(survey, SURVEY_DONE, NULL);
}

static void on_near_members(void *context, struct texts members, const struct error *err)
{
    struct survey *survey = context;

    if (err != NULL) {
        fail(survey, err);
    } else if (members.count == 0) {
        retry(survey, "the two clusters have one cluster id, and can be told apart only once this "
                      "mirror has joined its group");
    } else {
        text_replace(&survey->near_member, members.items[0]);
        kafka_admin_list_members(survey->far, survey->group, on_far_members, survey);
    }
}

/* One id at two addresses is one cluster with two listeners, or two that were set up from one
 * recipe. Only in the first case does the far one know the members of this mirror's group. */
static void on_far_reached(void *context, const struct kafka_cluster *cluster,
                           const struct error *err)
{
    struct survey *survey = context;

    if (err != NULL) {
        fail(survey, err);
        return;
    }
    survey->leg->far.cluster = cluster->id;
    if (cluster->id != survey->near_cluster.id)
        enter(survey, SURVEY_DONE, NULL);
    else if (cluster->addresses == survey->near_cluster.addresses)
        enter(survey, SURVEY_ONE_CLUSTER, NULL);
    else
        kafka_admin_list_members(survey->near, survey->group, on_near_members, survey);
}

static void on_near_reached(void *context, const struct kafka_cluster *cluster,
                            const struct error *err)
{
    struct survey *survey = context;

    if (err != NULL) {
        timer_start(survey->retry, RETRY_MS); /* The consumer reports this outage. */
        return;
    }
    survey->near_cluster = *cluster;
    survey->leg->near.cluster = cluster->id;
    kafka_admin_reach(survey->far, on_far_reached, survey);
}

static void ask(void *context)
{
    struct survey *survey = context;

    kafka_admin_reach(survey->near, on_near_reached, survey);
}

void survey_begin(struct survey *survey, uv_loop_t *loop, const char *app)
{
    survey->group = subscription_group(survey->leg->settings, app);
    survey->retry = timer_new(loop, ask, survey);
    timer_soon(survey->retry);
}
