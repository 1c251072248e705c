/* Which URLs a transaction may call. Any thread.
 *
 * A rule is "loopback", or a URL whose host may start with "*." and whose port may be "*". Its path
 * allows itself and all below it. */
#pragma once

#include "base/settings.h"
#include "http/url.h"

struct allow_list;

/* The rules must have passed allow_rule_check. */
struct allow_list *allow_list_new(struct texts rules);
void allow_list_free(struct allow_list *list);

/* Suits the `check` of a setting. */
int allow_rule_check(const char *name, const char *rule, struct error *err);

/* Parses `text`, and is ERROR_REFUSED if no rule allows it. Call what `*out` holds, and not `text`.
 * Free `*out` after a failure too. */
int allow_url(const struct allow_list *list, struct bytes text, struct http_url *out,
              struct error *err);
