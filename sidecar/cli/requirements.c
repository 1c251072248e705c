#include "sidecar/cli/requirements.h"

#include <stdio.h>

#include "base/memory.h"
#include "sidecar/deliver/settings.h"

static const struct {
    const char *resource;
    const char *purpose;
    const char *operations[5];
} kinds[] = {
    [REQUIRE_PUBLISHED_TOPIC] = {"topic", "published to", {"Write"}},
    [REQUIRE_CONSUMED_TOPIC] = {"topic", "consumed", {"Read"}},
    [REQUIRE_DEAD_LETTER_TOPIC] = {"topic",
                                   "dead letters, with cleanup.policy=compact",
                                   {"Read", "Write", "DescribeConfigs", "Create"}},
    [REQUIRE_GROUP] = {"group", "consumer group", {"Read"}},
};

/* Takes `name`. */
static void require(struct requirements *all, enum requirement_kind kind, char *name,
                    const char *topic)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i].kind == kind && strcmp(all->items[i].name, name) == 0) {
            free(name);
            return;
        }
    }
    all->items = memory_grow(all->items, &all->capacity, all->count + 1, sizeof(*all->items));
    all->items[all->count++] = (struct requirement){kind, name, topic};
}

static void require_topics(struct requirements *all, enum requirement_kind kind,
                           struct texts topics)
{
    for (size_t i = 0; i < topics.count; i++)
        require(all, kind, text_copy(topics.items[i]), NULL);
}

struct requirements requirements_gather(const struct config *config, struct texts published)
{
    const struct subscription_settings *subscriptions = config->subscriptions.items;
    const char *app = config->kafka.app;
    struct requirements all = {0};

    require_topics(&all, REQUIRE_PUBLISHED_TOPIC, published);
    for (size_t i = 0; i < config->subscriptions.count; i++)
        require_topics(&all, REQUIRE_CONSUMED_TOPIC, subscriptions[i].topics);
    require(&all, REQUIRE_DEAD_LETTER_TOPIC, dead_letter_topic_name(&config->dead_letters, app),
            NULL);
    for (size_t i = 0; i < config->subscriptions.count; i++)
        require(&all, REQUIRE_GROUP, subscription_group(&subscriptions[i], app),
                subscriptions[i].topics.items[0]);
    return all;
}

void requirements_print(const struct requirements *requirements)
{
    const struct requirement *end = requirements->items + requirements->count;

    puts("Topics and groups:");
    for (const struct requirement *item = requirements->items; item < end; item++)
        command_say("  %s %s (%s)", kinds[item->kind].resource, item->name,
                    kinds[item->kind].purpose);
    puts("\nACLs to allow:");
    for (const struct requirement *item = requirements->items; item < end; item++) {
        for (const char *const *operation = kinds[item->kind].operations; *operation != NULL;
             operation++)
            command_say("  %-15s on %s %s", *operation, kinds[item->kind].resource, item->name);
    }
    puts("\nEach topic that the application publishes to must exist and allow Write: name them "
         "with\n"
         "--topic to have them listed. Create is not needed once the dead-letter topic exists.\n"
         "Following a message into another application's group needs Describe on that group.");
}
