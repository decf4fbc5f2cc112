openapi: 3.1.0
info:
  title: weir
  version: "1"
  description: |
    weir's own HTTP API. docs/http.md is the guide, and covers the RabbitMQ and Pulsar endpoints too.
    Names in a path are percent-encoded. An unknown parameter or member is refused. A reply is sent only once what it shows is on disk.
    Counters of messages count since the broker started, but for a topic's `published`; take two readings to get a rate.
security: [{password: []}, {token: []}]
servers: [{url: "http://127.0.0.1:8080"}]
paths:
  /healthz:
    get:
      operationId: health
      responses:
        "200": {description: The broker serves clients., content: {text/plain: {schema: {type: string}}}}
        "503": {description: "A cluster's node cannot serve clients, and says why.", content: {text/plain: {schema: {type: string}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      parameters:
        - {name: topics, in: query, description: "With false, only the totals.", schema: {type: boolean, default: true}}
      responses:
        "200": {description: Prometheus's text format., content: {text/plain: {schema: {type: string}}}}
        default: *error
  /v1/openapi.yaml:
    get:
      operationId: openapi
      responses:
        "200": {description: This file., content: {application/yaml: {schema: {type: string}}}}
        default: *error
  /v1/status:
    get:
      operationId: status
      summary: The broker as a whole. It is cheap at any size.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error
  /v1/backup:
    get:
      operationId: backup
      summary: All the data as of one moment, for `weir restore`. A failure on the way leaves it without its end.
      responses:
        "200": {description: docs/command.md gives the layout., content: {application/octet-stream: {schema: {type: string}}}}
        default: *error
  /v1/summary:
    get:
      operationId: summary
      summary: Sums over every topic of a namespace.
      parameters: [&namespace {$ref: "#/components/parameters/namespace"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}}
        default: *error
  /v1/connections:
    get:
      operationId: listConnections
      parameters: [&limit {$ref: "#/components/parameters/limit"}, &cursor {$ref: "#/components/parameters/cursor"}]
      responses:
        "200": {description: Oldest first., content: {application/json: {schema: {$ref: "#/components/schemas/ConnectionPage"}}}}
        default: *error
  /v1/namespaces:
    get:
      operationId: listNamespaces
      parameters: [&search {$ref: "#/components/parameters/search"}, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/NamespacePage"}}}}
        default: *error
  /v1/namespaces/{namespace}:
    parameters: [{name: namespace, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getNamespace
      responses: &namespace_replies
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Namespace"}}}}
        default: *error
    put: {operationId: putNamespace, responses: *namespace_replies}
    delete:
      operationId: deleteNamespace
      summary: Deletes it with all that it holds.
      responses: &done {"204": {description: Done.}, default: *error}
  /v1/whoami:
    get:
      operationId: whoami
      summary: The user who asks. A broker without users answers 404.
      responses: &user_replies
        "200": &user_reply {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
        default: *error
  /v1/users:
    get:
      operationId: listUsers
      summary: The stored users. The one of the setting auth.user is not among them.
      parameters: [*search, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/UserPage"}}}}
        default: *error
    post:
      operationId: addUser
      summary: The first is an administrator, and from then on every request needs a login.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [name], properties: {name: {type: string}, password: {type: string}, admin: {type: boolean}, namespace: {type: string}}}}}}
      responses: {"201": *user_reply, default: *error}
  /v1/users/{user}:
    parameters: &user_path [{name: user, in: path, required: true, schema: {type: string}}]
    get: {operationId: getUser, responses: *user_replies}
    put:
      operationId: changeUser
      summary: Changes only what is given.
      requestBody: {required: true, content: {application/json: {schema: {type: object, properties: {password: {type: string}, admin: {type: boolean}, namespace: {type: string}}}}}}
      responses: *user_replies
    delete: {operationId: removeUser, responses: *done}
  /v1/users/{user}/grants:
    parameters: *user_path
    post:
      operationId: grant
      summary: Sets the rights of one pattern. With none, it removes that grant.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}}
      responses: *user_replies
  /v1/users/{user}/tokens:
    parameters: *user_path
    post:
      operationId: makeToken
      summary: A JSON Web Token, good until it expires or the user's password changes.
      requestBody: {content: {application/json: {schema: {type: object, properties: {ttl_ms: {type: integer, minimum: 1}}}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, required: [token, expires_ms], properties: {token: {type: string}, expires_ms: {type: [integer, "null"]}}}}}}
        default: *error
  /v1/cluster:
    get:
      operationId: getCluster
      summary: The nodes, as the leader sees them; without a leader, as this node does. A single broker answers 404.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: *error
  /v1/cluster/nodes/{node}:
    parameters: [{name: node, in: path, required: true, schema: {type: integer, minimum: 1}}]
    put:
      operationId: addNode
      summary: Lets a node join. It votes once it has caught up.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [address], properties: {address: {type: string}}}}}}
      responses: *done
    delete: {operationId: removeNode, responses: *done}
  /v1/cluster/transfer:
    post:
      operationId: transferLead
      parameters: [{name: to, in: query, description: A node's id. By default the one that is furthest., schema: {type: integer, minimum: 1}}]
      responses: {"202": {description: It has begun.}, default: *error}
  /v1/topics:
    get:
      operationId: listTopics
      parameters:
        - *namespace
        - *search
        - {name: sort, in: query, description: "By name, rising; by the others, falling.", schema: {enum: [name, backlog, messages, bytes, consumers, age, published], default: name}}
        - {name: kind, in: query, schema: {enum: [any, queue, stream, topic, list], default: any}}
        - {name: dead_letters, in: query, description: Only topics that dead letters have been sent to., schema: {type: boolean}}
        - *limit
        - *cursor
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TopicPage"}}}}
        default: *error
  /v1/topics/{topic}:
    parameters: &of_topic [&topic {name: topic, in: path, required: true, schema: {type: string}}, *namespace]
    get:
      operationId: getTopic
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}}
        default: *error
    put:
      operationId: putTopic
      summary: Creates it. To change the limits of one that exists, use a policy.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/NewTopic"}}}}
      responses: &declared {"201": {description: Created.}, "204": {description: "It was there already, alike."}, default: *error}
    delete: {operationId: deleteTopic, responses: *done}
  /v1/topics/{topic}/messages:
    parameters: *of_topic
    post:
      operationId: publish
      summary: Publishes. A topic that is not there is made, as a durable queue.
      description: A full queue ends the run with 429, a full disk or memory with 507; the error's `published` counts the front of the run that was stored.
      parameters:
        - &format
          name: format
          in: query
          description: "raw: the body is one message. lines: each line is one, without its LF or CRLF. json: NewMessage objects, one after another; if one is wrong, none is published."
          schema: {enum: [raw, lines, json], default: raw}
        - &key {name: key, in: query, description: For per-key order., schema: {type: string}}
        - &header {name: header, in: query, description: "NAME:VALUE", schema: {type: array, items: {type: string}}}
        - &priority {name: priority, in: query, schema: {type: integer, minimum: 0, maximum: 255}}
        - &ttl {name: ttl_ms, in: query, schema: {type: integer, minimum: 0}}
      requestBody: &messages
        content:
          application/octet-stream: {schema: {type: string}}
          application/x-ndjson: {schema: {$ref: "#/components/schemas/NewMessage"}}
      responses: &published
        "200": {description: On disk., content: {application/json: {schema: {$ref: "#/components/schemas/Published"}}}}
        default: *error
    get:
      operationId: browse
      summary: Shows messages without consuming them. A page also ends at 4 MiB.
      parameters:
        - {name: subscription, in: query, description: Only those that it has not finished with., schema: {type: string}}
        - &from {name: from, in: query, description: "earliest, latest or an offset.", schema: {type: string}}
        - &time {name: time_ms, in: query, description: "Instead: the first message stored at or after this time.", schema: {type: integer}}
        - {name: order, in: query, schema: {enum: [oldest, newest], default: oldest}}
        - &max_body {name: max_body, in: query, description: Cuts bodies after so many bytes., schema: {type: integer}}
        - *limit
        - *cursor
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/MessagePage"}}}}
        default: *error
  /v1/topics/{topic}/messages/{message}/trace:
    parameters:
      - *topic
      - *namespace
      - {name: message, in: path, required: true, description: "An offset; or an id such as 1700000000000-0, while the message is stored.", schema: {type: string}}
    get:
      operationId: trace
      summary: Where a message stands in each subscription.
      parameters: [*max_body]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: *error
  /v1/topics/{topic}/events:
    parameters: *of_topic
    get:
      operationId: topicEvents
      summary: Follows a topic, which need not be there yet, without consuming. It starts at `latest`, or after Last-Event-ID.
      parameters: [*from, *time, *max_body]
      responses:
        "200":
          description: "Server-sent events. Each has the offset as its id and a Message as its data. An event `gap`, with `from` and `count`, stands for messages that had gone."
          content: {text/event-stream: {schema: {type: string}}}
        default: *error
  /v1/topics/{topic}/fetch:
    parameters: *of_topic
    post:
      operationId: fetch
      summary: Takes messages under one lease. The topic and the subscription are made if need be.
      parameters:
        - {name: subscription, in: query, schema: {type: string, default: default}}
        - {name: from, in: query, description: Where a new subscription starts., schema: {enum: [earliest, latest], default: earliest}}
        - {name: count, in: query, description: At most; a reply also ends after 512 KiB., schema: {type: integer, minimum: 1, maximum: 10000, default: 1}}
        - {name: wait_ms, in: query, description: For the first message., schema: {type: integer, maximum: 3600000, default: 0}}
        - &lease_ms {name: lease_ms, in: query, description: "What is not settled in this time is delivered again. Fetching with 0 takes no lease, and acknowledges at once.", schema: {type: integer, maximum: 604800000, default: 30000}}
        - {name: format, in: query, description: "lines: each body and an LF.", schema: {enum: [json, lines], default: json}}
        - {name: ack, in: query, description: An earlier lease to acknowledge first., schema: {type: string}}
        - {name: consumer, in: query, description: A name for traces to show., schema: {type: string}}
      responses:
        "200":
          description: Perhaps no messages. Their tags count from 1.
          headers:
            Weir-Lease: {schema: {type: string}}
            Weir-Count: {required: true, schema: {type: integer}}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Fetched"}}
            application/octet-stream: {schema: {type: string}}
        default: *error
  /v1/leases/{lease}/ack:
    parameters: &of_tags
      - &lease {name: lease, in: path, required: true, description: One that has run out gives 410., schema: {type: string}}
      - *namespace
      - {name: tags, in: query, description: "Such as 1,4-6. By default, all that it holds.", schema: {type: string}}
    post:
      operationId: ack
      responses: &settled
        "200": {description: On disk., content: {application/json: {schema: {$ref: "#/components/schemas/Settled"}}}}
        default: *error
  /v1/leases/{lease}/nack:
    parameters: *of_tags
    post: {operationId: nack, summary: "They failed, and are retried under the subscription's backoff and delivery limit.", responses: *settled}
  /v1/leases/{lease}/release:
    parameters: *of_tags
    post: {operationId: release, summary: "They were not tried, so this delivery does not count.", responses: *settled}
  /v1/leases/{lease}/reject:
    parameters: *of_tags
    post: {operationId: reject, summary: "They are dead-lettered: by the subscription's settings, or else to weir.dead-letters.", responses: *settled}
  /v1/leases/{lease}/extend:
    parameters: [*lease, *namespace]
    post: {operationId: extend, parameters: [*lease_ms], responses: *done}
  /v1/topics/{topic}/purge:
    parameters: *of_topic
    post:
      operationId: purge
      summary: Drops what waits for a subscription. With none named, that is a queue's own; any other topic is emptied.
      parameters: [&only {name: subscription, in: query, schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, required: [purged], properties: {purged: &n {type: integer}}}}}}
        default: *error
  /v1/topics/{topic}/redrive:
    parameters: *of_topic
    post:
      operationId: redrive
      summary: Sends this topic's dead letters back to the subscriptions in which they failed.
      parameters:
        - {name: from, in: query, description: The first offset., schema: *n}
        - {name: to, in: query, description: The last offset., schema: *n}
        - {name: limit, in: query, schema: *n}
      responses:
        "200":
          description: "`left` counts those whose origin is unknown, gone or full."
          content: {application/json: {schema: {type: object, required: [moved, left], properties: {moved: *n, left: *n}}}}
        default: *error
  /v1/topics/{topic}/subscriptions:
    parameters: *of_topic
    get:
      operationId: listSubscriptions
      parameters: [*search, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionPage"}}}}
        default: *error
  /v1/topics/{topic}/subscriptions/{subscription}:
    parameters: &of_subscription [*topic, {name: subscription, in: path, required: true, schema: {type: string}}, *namespace]
    get:
      operationId: getSubscription
      responses: &subscription_replies
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Subscription"}}}}
        default: *error
    put: {operationId: putSubscription, summary: "Creates it, by default at `earliest`.", parameters: [*from, *time], responses: *declared}
    delete: {operationId: deleteSubscription, summary: Deleting a queue's own deletes the queue., responses: *done}
  /v1/topics/{topic}/subscriptions/{subscription}/seek:
    parameters: *of_subscription
    post:
      operationId: seek
      summary: Moves it. Connected consumers are cancelled, and leases lose their hold.
      parameters: [{name: to, in: query, description: "earliest, latest or an offset.", schema: {type: string}}, *time]
      responses: *subscription_replies
  /v1/topics/{topic}/consumers:
    parameters: *of_topic
    get:
      operationId: listConsumers
      parameters: [*only, *limit, *cursor]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConsumerPage"}}}}
        default: *error
  /v1/topics/{topic}/bindings:
    parameters: *of_topic
    get:
      operationId: listTopicBindings
      summary: The bindings that lead to it.
      parameters: [*limit, *cursor]
      responses: &binding_page
        "200": {description: Oldest first., content: {application/json: {schema: {$ref: "#/components/schemas/BindingPage"}}}}
        default: *error
  /v1/exchanges:
    get:
      operationId: listExchanges
      parameters: [*namespace, *search, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/ExchangePage"}}}}
        default: *error
  /v1/exchanges/{exchange}:
    parameters: &of_exchange [{name: exchange, in: path, required: true, schema: {type: string}}, *namespace]
    get:
      operationId: getExchange
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Exchange"}}}}
        default: *error
    put:
      operationId: putExchange
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/NewExchange"}}}}
      responses: *declared
    delete: {operationId: deleteExchange, responses: *done}
  /v1/exchanges/{exchange}/bindings:
    parameters: *of_exchange
    get: {operationId: listBindings, parameters: [*limit, *cursor], responses: *binding_page}
    post:
      operationId: bind
      requestBody: &new_binding {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewBinding"}}}}
      responses: *declared
    delete: {operationId: unbind, requestBody: *new_binding, responses: *done}
  /v1/exchanges/{exchange}/messages:
    parameters: *of_exchange
    post:
      operationId: publishToExchange
      parameters: [&routing_key {name: routing_key, in: query, schema: {type: string}}, *format, *key, *header, *priority, *ttl]
      requestBody: *messages
      responses: *published
  /v1/route:
    get:
      operationId: route
      summary: Where a message would go. Nothing is published. Each list stops at 1000.
      parameters:
        - *namespace
        - {name: exchange, in: query, description: "By default the one without a name, whose keys are the topics' names.", schema: {type: string}}
        - *routing_key
        - {name: headers, in: query, description: A JSON object., schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Route"}}}}
        default: *error
  /v1/channels/{channel}/messages:
    parameters: &of_channel [{name: channel, in: path, required: true, schema: {type: string}}, *namespace]
    post:
      operationId: publishToChannel
      summary: To those who listen now, and to the queues bound to amq.topic for it.
      parameters: [*format, *key, *header, *priority, *ttl]
      requestBody: *messages
      responses: *published
  /v1/channels/{channel}/events:
    parameters: *of_channel
    get:
      operationId: channelEvents
      parameters:
        - {name: match, in: query, description: "glob: as in Redis. words: with * and #, as in AMQP.", schema: {enum: [name, glob, words], default: name}}
        - *max_body
      responses:
        "200": {description: "Server-sent events, each with a Content and its `channel` as data.", content: {text/event-stream: {schema: {type: string}}}}
        default: *error
  /v1/sessions:
    get:
      operationId: listSessions
      summary: MQTT's sessions, connected or not.
      parameters: [*namespace, *search, *limit, *cursor]
      responses:
        "200": {description: By client identifier., content: {application/json: {schema: {$ref: "#/components/schemas/SessionPage"}}}}
        default: *error
  /v1/sessions/{session}:
    parameters: [{name: session, in: path, required: true, description: The client identifier., schema: {type: string}}, *namespace]
    delete:
      operationId: deleteSession
      summary: With all that waits for it. One whose client is connected is a 409.
      parameters: [{name: user, in: query, description: Whose session it is., schema: {type: string}}]
      responses: *done
  /v1/durables:
    get:
      operationId: listDurables
      summary: STOMP's durable subscriptions.
      parameters: [*namespace, *search, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/DurablePage"}}}}
        default: *error
  /v1/durables/{durable}:
    parameters: [{name: durable, in: path, required: true, schema: {type: string}}, *namespace]
    delete: {operationId: deleteDurable, summary: With all that waits for it. One that is in use is a 409., responses: *done}
  /v1/links:
    get:
      operationId: listLinks
      summary: This broker's links, and those that others have made to it. See docs/links.md.
      parameters: [*limit, *cursor]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/LinkPage"}}}}
        default: *error
  /v1/links/{link}:
    parameters: &of_link [{name: link, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getLink
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}}
        default: *error
    put:
      operationId: putLink
      summary: Adds a link, or replaces one that was added. One that is in the settings is a 409.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewLink"}}}}
      responses: {"201": {description: Created.}, "204": {description: Replaced.}, default: *error}
    delete: {operationId: deleteLink, responses: *done}
  /v1/links/{link}/demand:
    parameters: *of_link
    get:
      operationId: listDemand
      summary: What is wanted behind the link.
      parameters: [*limit, *cursor]
      responses:
        "200": {description: In no order., content: {application/json: {schema: {$ref: "#/components/schemas/DemandPage"}}}}
        default: *error
  /v1/links/{link}/reassign:
    parameters: *of_link
    post:
      operationId: reassignLink
      summary: Takes back the messages in doubt of a link that is down. Some may then be consumed twice.
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, required: [reassigned], properties: {reassigned: *n}}}}}
        default: *error
  /v1/network:
    get:
      operationId: getNetwork
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}}
        default: *error
  /v1/network/discard:
    post:
      operationId: discardWaiting
      summary: Drops the messages that wait for brokers that cannot be reached.
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, required: [discarded], properties: {discarded: *n}}}}}
        default: *error
  /v1/policies:
    get:
      operationId: listPolicies
      parameters: [*namespace, *search, *limit, *cursor]
      responses:
        "200": {description: By name., content: {application/json: {schema: {$ref: "#/components/schemas/PolicyPage"}}}}
        default: *error
  /v1/policies/{policy}:
    parameters: [{name: policy, in: path, required: true, schema: {type: string}}, *namespace]
    get:
      operationId: getPolicy
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
        default: *error
    put:
      operationId: putPolicy
      summary: Creates or replaces it. It holds for all that it matches by the time of the reply.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
      responses: {"201": {description: Created.}, "204": {description: Replaced.}, default: *error}
    delete: {operationId: deletePolicy, responses: *done}
  /api/definitions:
    get:
      operationId: exportDefinitions
      summary: Every namespace's durable queues, exchanges, bindings and policies, as RabbitMQ's definitions.json.
      responses:
        "200": {description: OK, content: {application/json: {schema: &table {type: object, additionalProperties: true}}}}
        default: *error
    post:
      operationId: importDefinitions
      requestBody: {required: true, content: {application/json: {schema: *table}}}
      responses:
        "200": {description: What was and was not carried over., content: {application/json: {schema: {$ref: "#/components/schemas/ImportReport"}}}}
        default: *error
components:
  securitySchemes:
    password: {type: http, scheme: basic}
    token: {type: http, scheme: bearer, bearerFormat: JWT}
  parameters:
    namespace: {name: namespace, in: query, schema: {type: string, default: default}}
    search: {name: search, in: query, description: "Only names that contain this, in any letter case.", schema: &text {type: string}}
    limit: {name: limit, in: query, description: A page may hold fewer though more follow., schema: {type: integer, minimum: 1, maximum: 100000, default: 100}}
    cursor: {name: cursor, in: query, description: The `next` of the page before., schema: *text}
  responses:
    Error: {description: "4xx or 5xx.", content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  schemas:
    Error:
      type: object
      required: [error, message]
      properties:
        error: {type: string, description: "The status as a word, such as not_found."}
        message: {type: string, description: "The cause, for a person."}
        reason: {type: string, description: Under /api only.}
        published: {type: integer, description: "Of a run of messages, how many were stored before it; absent for none."}
    Status:
      type: object
      required: [version, role, sync, now_ms, started_ms, connections, namespaces, topics, memory, disk, totals]
      properties:
        version: *text
        role: {enum: [single, leader, follower, candidate]}
        sync: {enum: [always, interval, "off"]}
        now_ms: *n
        started_ms: *n
        connections: *n
        namespaces: *n
        topics: *n
        memory: {type: object, required: [used_bytes, limit_bytes, full], properties: {used_bytes: *n, limit_bytes: *n, full: &flag {type: boolean}}}
        disk: {type: object, required: [used_bytes, free_bytes, low], properties: {used_bytes: *n, free_bytes: *n, low: *flag}}
        totals:
          type: object
          required: [published, channel_published, delivered, redelivered, acknowledged, dead_lettered, dropped, trimmed_unconsumed, refused, unroutable]
          properties: {published: *n, channel_published: *n, delivered: *n, redelivered: *n, acknowledged: *n, dead_lettered: *n, dropped: *n, trimmed_unconsumed: *n, refused: *n, unroutable: *n}
    Grant:
      type: object
      required: [pattern, rights]
      properties:
        namespace: {type: string, description: "A glob, or with `regex` a name. By default the user's own."}
        pattern: *text
        regex: *flag
        rights: {type: array, items: {enum: [read, write, configure]}}
    User:
      type: object
      required: [name, admin, has_password, namespace, grants]
      properties:
        name: *text
        admin: *flag
        has_password: *flag
        namespace: {type: string, description: Where its STOMP and MQTT clients go.}
        grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        ended: {type: array, items: *text, description: "After a change: the bindings, dead-letter and alternate exchanges that it has ended."}
    UserPage:
      type: object
      required: [items, total, next]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/User"}}, total: *n, next: {type: [string, "null"]}}
    Census:
      type: object
      description: Of one subscription, or the sum of several.
      required: [backlog, ready, delayed, pending, consumers, oldest_age_ms, delivered, redelivered, acknowledged, dead_lettered, dropped]
      properties:
        backlog: {type: integer, description: "Not acknowledged: ready + delayed + pending."}
        ready: *n
        delayed: *n
        pending: {type: integer, description: With consumers.}
        consumers: *n
        oldest_age_ms: {type: integer, description: "Of the backlog, or 0. An estimate while that message is on disk alone."}
        delivered: *n
        redelivered: *n
        acknowledged: *n
        dead_lettered: *n
        dropped: *n
    Summary:
      allOf:
        - &census {$ref: "#/components/schemas/Census"}
        - type: object
          required: [now_ms, topics, subscriptions, messages, bytes, published, dead_letters]
          properties: {now_ms: *n, topics: *n, subscriptions: *n, messages: *n, bytes: *n, published: *n, dead_letters: *n}
    Namespace: {type: object, required: [name, topics, exchanges], properties: {name: *text, topics: *n, exchanges: *n}}
    Topic:
      allOf:
        - *census
        - type: object
          required: [name, kind, durable, dead_letters, partitions, messages, bytes, first_offset, published, subscriptions]
          properties:
            name: *text
            kind: {enum: [queue, stream, topic, list], description: "What all subscriptions have acknowledged, a queue drops, a stream keeps, and a topic keeps for a while. A list is a Redis key: it shows in the listing alone, with its length as its backlog, and no counters."}
            database: {type: integer, description: Of a list.}
            durable: *flag
            dead_letters: {type: boolean, description: Dead letters have been sent to it.}
            partitions: {type: integer, description: "Each is listed too. Their backlogs, consumers and deliveries are also counted here."}
            messages: {type: integer, description: Stored now.}
            bytes: *n
            first_offset: *n
            published: {type: integer, description: "Ever, which is the next offset."}
            subscriptions: *n
            policy: {type: string, description: The one that applies.}
            queue:
              type: object
              required: [type, exclusive, auto_delete, arguments]
              properties: {type: {enum: [classic, quorum, stream]}, exclusive: *flag, auto_delete: *flag, arguments: *table}
    NewTopic:
      type: object
      properties:
        kind: {enum: [queue, stream, topic]}
        durable: {type: boolean, description: Of a queue; true unless given.}
        auto_delete: {type: boolean, description: Of a queue.}
        arguments: {type: object, additionalProperties: true, description: "Of a queue, as in AMQP: x-message-ttl and so on."}
        partitions: {type: integer, description: Of the kind topic.}
    Subscription:
      allOf:
        - *census
        - type: object
          required: [name, type, durable, first_offset, settings]
          properties:
            name: *text
            type: {enum: [shared, exclusive, failover, key_shared, group], description: A group is Redis's.}
            durable: *flag
            first_offset: {type: integer, description: Of its backlog.}
            settings:
              type: object
              description: As they hold now, from arguments, policies and the configuration. Null is no limit.
              required: [message_ttl_ms, max_length, max_length_bytes, overflow, delivery_limit, backoff_ms, max_backoff_ms, backoff_factor]
              properties:
                message_ttl_ms: &limit_value {type: [integer, "null"]}
                max_length: *limit_value
                max_length_bytes: *limit_value
                overflow: {enum: [drop-head, reject-publish, reject-publish-dlx]}
                delivery_limit: *limit_value
                backoff_ms: *limit_value
                max_backoff_ms: *limit_value
                backoff_factor: *limit_value
                dead_letter_exchange: *text
                dead_letter_routing_key: *text
    Holder: {type: object, required: [name, protocol], properties: {name: *text, protocol: *text, address: *text}}
    Consumer:
      allOf: [{$ref: "#/components/schemas/Holder"}, {type: object, required: [subscription, pending], properties: {subscription: *text, pending: *n}}]
    Cluster:
      type: object
      required: [id, role, leader, term, committed, nodes]
      properties:
        id: *n
        role: {enum: [leader, follower, candidate]}
        leader: {type: [integer, "null"]}
        term: *n
        committed: *n
        nodes:
          type: array
          items:
            type: object
            required: [id, address, role, voter, last, lag, damaged, disk_low]
            properties: {id: *n, address: *text, role: {enum: [leader, follower, joining, repairing, down]}, voter: {type: boolean}, last: *n, lag: *n, damaged: {type: boolean}, disk_low: {type: boolean}}
    Connection:
      type: object
      required: [protocol, address, state, received_bytes, sent_bytes, unsent_bytes]
      properties: {protocol: *text, address: *text, state: {enum: [open, blocked, closing]}, received_bytes: *n, sent_bytes: *n, unsent_bytes: *n}
    Properties:
      type: object
      description: AMQP's.
      properties: {content_type: *text, content_encoding: *text, delivery_mode: *n, priority: *n, correlation_id: *text, reply_to: *text, expiration: *text, message_id: *text, timestamp: *n, type: *text, user_id: *text, app_id: *text, cluster_id: *text}
    NewMessage:
      type: object
      description: It has `body` if that is UTF-8, or else `body_base64`.
      properties: {body: *text, body_base64: *text, key: *text, routing_key: *text, headers: *table, properties: {$ref: "#/components/schemas/Properties"}}
    Content:
      allOf:
        - {$ref: "#/components/schemas/NewMessage"}
        - {type: object, required: [size], properties: {exchange: *text, size: {type: integer, description: Of the whole body.}, truncated: *flag}}
    Message:
      allOf: [{$ref: "#/components/schemas/Content"}, {type: object, required: [offset, id, time_ms], properties: {offset: *n, id: *text, time_ms: *n}}]
    Delivery:
      allOf:
        - {$ref: "#/components/schemas/Message"}
        - {type: object, required: [tag, deliveries, redelivered], properties: {tag: *n, deliveries: {type: integer, description: With this one.}, redelivered: *flag}}
    Fetched:
      type: object
      required: [messages, lease]
      properties: {messages: {type: array, items: {$ref: "#/components/schemas/Delivery"}}, lease: &next {type: [string, "null"]}}
    Settled: {type: object, required: [settled, held], properties: {settled: *n, held: {type: integer, description: At 0 the lease has ended.}}}
    Published:
      type: object
      required: [published]
      properties:
        published: *n
        unroutable: {type: integer, description: "To an exchange or a channel: how many of them reached nobody."}
        first_offset: *n
        last_offset: {type: integer, description: Others' messages may lie between the two.}
        last_id: *text
    Trace:
      type: object
      required: [offset, stored, subscriptions]
      properties:
        offset: *n
        stored: *flag
        message: {$ref: "#/components/schemas/Message"}
        subscriptions: {type: array, items: {$ref: "#/components/schemas/Standing"}}
    Standing:
      type: object
      required: [name, state]
      properties:
        name: *text
        state:
          enum: [waiting, delayed, pending, acknowledged, dead_lettered, dropped, finished]
          description: "finished: it is done with, before the broker started or too long ago to say how."
        deliveries: *n
        ahead: {type: integer, description: "waiting: about how many messages come before it."}
        until_ms: {type: integer, description: When it is delayed until.}
        holder: {$ref: "#/components/schemas/Holder"}
        held_ms: *n
        reason: {enum: [rejected, expired, maxlen, delivery_limit, purged, skipped, trimmed]}
        at_ms: {type: integer, description: When it was dead-lettered or dropped.}
        dead_letter: {type: object, description: Where it went., required: [topic, offset], properties: {topic: *text, offset: *n}}
    NewExchange:
      type: object
      properties: &exchange_members
        type: {enum: [direct, fanout, topic, headers, x-consistent-hash, x-delayed-message]}
        durable: *flag
        auto_delete: *flag
        internal: *flag
        arguments: *table
    Exchange:
      allOf:
        - {type: object, required: [type, durable, auto_delete, internal, arguments], properties: *exchange_members}
        - {type: object, required: [name, bindings], properties: {name: *text, bindings: *n, alternate: *text}}
    NewBinding:
      type: object
      required: [destination]
      properties: &binding_members {source: *text, destination: *text, destination_type: {enum: [queue, exchange]}, routing_key: *text, arguments: *table}
    Binding: {type: object, required: [source, destination, destination_type, routing_key, arguments], properties: *binding_members}
    Route:
      type: object
      required: [exchanges, bindings, alternates, topics, topic_count, channel]
      properties:
        exchanges: {type: array, items: *text, description: Those that it passes.}
        bindings: {type: array, items: {$ref: "#/components/schemas/Binding"}, description: Those that match.}
        alternates:
          type: array
          description: Where nothing matched, and an alternate exchange took it.
          items: {type: object, required: [source, destination], properties: {source: *text, destination: *text}}
        topics: {type: array, items: *text}
        topic_count: *n
        channel: {type: boolean, description: "It passes amq.topic, and so reaches the channel of its key."}
    Policy:
      type: object
      required: [pattern, definition]
      properties:
        name: *text
        pattern: {type: string, description: A Perl-compatible regular expression.}
        apply-to: {enum: [all, queues, classic_queues, quorum_queues, streams, exchanges, topics], description: "topics: every subscription of each topic that matches."}
        priority: *n
        definition: {type: object, additionalProperties: true, description: "message-ttl, max-length, delivery-limit, dead-letter-topic and so on: see docs/http.md."}
    NewLink:
      type: object
      required: [url]
      properties: {url: *text, conduit: &conduit {enum: [auto, "on", "off"]}, duplex: *flag, hops: *n, include: *text, exclude: *text, secret: *text, user: *text}
    Link:
      type: object
      required: [id, name, direction, source, state, trouble, url, conduit, duplex, hops, include, exclude, peer, round_trip_ms, connections, in_doubt, sent, received]
      properties:
        id: {type: string, description: "NAME; NAME@PEER for another broker's; NAME@PEER.old for a broker that this one's no longer leads to."}
        name: *text
        direction: {enum: [out, in], description: Which end calls.}
        source: {enum: [settings, added, peer, former]}
        state: {enum: [up, down, closing]}
        trouble: {type: string, description: "Why it is down, if this end calls."}
        url: *text
        conduit: *conduit
        duplex: *flag
        hops: *n
        include: *text
        exclude: *text
        peer: {type: [object, "null"], required: [id, name], properties: {id: *text, name: *text}}
        round_trip_ms: {type: [integer, "null"], description: The least on this connection.}
        connections: *n
        in_doubt: *n
        sent: &traffic {type: object, description: Since this broker started., required: [messages, bytes, demands], properties: {messages: *n, bytes: *n, demands: *n}}
        received: *traffic
    Demand:
      type: object
      required: [kind, namespace, name, subscription, selector, origin, hops, consumers, durable, credit]
      properties:
        kind: {enum: [channel, glob, pattern, queue, queues], description: "A pattern is of channels, and `queues` one of queues; in both, # stands for any words."}
        namespace: *text
        name: *text
        subscription: {type: string, description: "For a pattern, the queue that is bound to it."}
        selector: *text
        origin: *text
        hops: *n
        consumers: *n
        durable: *flag
        credit: {type: [integer, "null"], description: How many of a queue's messages may be sent now.}
    Network:
      type: object
      required: [id, name, now_ms, waiting, given_up, brokers]
      properties:
        id: {type: string, description: Zeroes until there is a link.}
        name: *text
        now_ms: *n
        waiting: {type: integer, description: Channel messages on disk for other brokers.}
        given_up: *n
        brokers: {type: array, items: {type: object, required: [id, name, hops, via], properties: {id: *text, name: *text, hops: *n, via: *text}}}
    Session:
      type: object
      required: [client_id, user, connected, lasting, expires_ms, subscriptions, messages, bytes]
      properties:
        client_id: *text
        user: *text
        connected: *flag
        lasting: *flag
        expires_ms: {type: [integer, "null"], description: Null while it is connected or if it never expires.}
        subscriptions: *n
        messages: *n
        bytes: *n
    Durable:
      type: object
      required: [name, destination, connected, messages, bytes]
      properties: {name: *text, destination: *text, connected: *flag, messages: *n, bytes: *n}
    SessionPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Session"}}, total: *n, next: *next}}
    DurablePage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Durable"}}, total: *n, next: *next}}
    LinkPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Link"}}, total: *n, next: *next}}
    DemandPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Demand"}}, total: *n, next: *next}}
    ImportReport:
      type: object
      required: [imported, skipped]
      properties:
        imported: {type: object, description: A count for each section., additionalProperties: *n}
        skipped:
          type: array
          items: {type: object, required: [section, name, reason], properties: {section: *text, name: *text, vhost: *text, reason: *text}}
    MessagePage: {type: object, required: [items, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Message"}}, next: *next}}
    NamespacePage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Namespace"}}, total: *n, next: *next}}
    TopicPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Topic"}}, total: *n, next: *next}}
    SubscriptionPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Subscription"}}, total: *n, next: *next}}
    ConsumerPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Consumer"}}, total: *n, next: *next}}
    ConnectionPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Connection"}}, total: *n, next: *next}}
    ExchangePage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Exchange"}}, total: *n, next: *next}}
    BindingPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Binding"}}, total: *n, next: *next}}
    PolicyPage: {type: object, required: [items, total, next], properties: {items: {type: array, items: {$ref: "#/components/schemas/Policy"}}, total: *n, next: *next}}
