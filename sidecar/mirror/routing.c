#include "sidecar/mirror/routing.h"

/* Names come first, since clusters that were set up from one recipe can share an id. */
static bool is_same(struct site a, struct site b)
{
    if (a.name.size > 0 && b.name.size > 0)
        return bytes_equal(a.name, b.name);
    return a.cluster != 0 && a.cluster == b.cluster;
}

static bool lists(struct bytes sites, struct site wanted)
{
    for (struct site site; sites_next(&sites, &site);)
        if (is_same(site, wanted))
            return true;
    return false;
}

static bool reaches(struct route route, struct site site)
{
    return lists(route.passed, site) || lists(route.served, site);
}

static struct site sender_of(struct route route)
{
    struct site sender = {0};

    while (sites_next(&route.passed, &sender))
        continue;
    return sender;
}

enum verdict routing_judge(const struct leg *leg, struct route route)
{
    if (lists(route.passed, leg->near))
        return is_same(sender_of(route), leg->near) ? VERDICT_NAMESAKE : VERDICT_SKIP;
    return reaches(route, leg->far) ? VERDICT_SKIP : VERDICT_COPY;
}

struct bytes routing_other_name(const struct leg *leg, struct route route)
{
    struct site sender = sender_of(route);
    bool is_far = sender.cluster == leg->far.cluster && sender.cluster != leg->near.cluster;

    return is_far && !is_same(sender, leg->far) ? sender.name : BYTES_NULL;
}

static bool has_topic(struct texts topics, struct bytes topic)
{
    for (size_t i = 0; i < topics.count; i++)
        if (bytes_equal(topic, bytes_of(topics.items[i])))
            return true;
    return false;
}

static bool carries(const struct leg *leg, const struct message *message)
{
    const struct subscription_settings *settings = leg->settings;

    return (leg->far.name.size > 0 || leg->far.cluster != 0) &&
           has_topic(settings->topics, message->topic) && filter_takes(&settings->filter, message);
}

void routing_write(const struct leg *leg, const struct message *message, struct route route,
                   struct buffer *headers)
{
    CLEANUP(buffer_free) struct buffer passed = {0};
    CLEANUP(buffer_free) struct buffer served = {0};

    buffer_append(&passed, route.passed);
    sites_append(&passed, leg->near);
    buffer_append(&served, route.served);
    for (const struct leg *other = leg->next; other != leg; other = other->next)
        if (carries(other, message) && !reaches(route, other->far))
            sites_append(&served, other->far);
    route_write(headers, message,
                (struct route){route.timestamp_ms, buffer_bytes(&passed), buffer_bytes(&served)});
}
