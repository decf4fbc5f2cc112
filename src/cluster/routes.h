/* routes.h: what HTTP clients see of a node. */
#pragma once

#include "cluster/node.h"
#include "http/http.h"

struct node_routes {
    struct http_cluster http;
    struct node *node;
};

struct node_routes node_routes(struct node *node);
