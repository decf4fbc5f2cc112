/* routes.h: the tables of routes. router.c lists them. */
#pragma once

#include "http/request.h"

extern const struct route publishing_routes[], fetching_routes[], browsing_routes[];
extern const struct route topic_routes[], subscription_routes[], exchange_routes[], status_routes[];
extern const struct route user_routes[], upgrade_routes[], link_routes[], dashboard_routes[];
extern const struct route tracing_routes[], policy_routes[], metrics_routes[];
extern const struct route rabbitmq_routes[], rabbitmq_monitoring_routes[];
extern const struct route pulsar_namespace_routes[], pulsar_topic_routes[], pulsar_schema_routes[];
extern const struct route backup_routes[];
