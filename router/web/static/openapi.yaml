openapi: 3.1.0
info:
  title: skim-router
  version: "1"
  description: Classify messages, and correct those that were routed.
security:
  - token: []
paths:
  /api/classify:
    post:
      operationId: classify
      summary: Decide the topics of every message in one input
      description: Nothing is kept or routed. A message that cannot be read gets a decision too.
      requestBody:
        required: true
        description: One raw input of up to 32 MiB and 10,000 messages, such as a mail, JSON, a feed or text.
        content:
          "*/*": {}
      responses:
        "200":
          description: One decision for each message, in order
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Error", description: The host or origin is not allowed}
        "413": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/TooManyFailures"}
  /api/model:
    get:
      operationId: model
      summary: The live model's file
      parameters:
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200":
          description: The file
          headers:
            ETag: {schema: {type: string}}
          content:
            application/octet-stream: {}
        "304": {description: The live model still has that ETag}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Error", description: The host or origin is not allowed}
        "429": {$ref: "#/components/responses/TooManyFailures"}
  /api/corrections:
    post:
      operationId: correct
      summary: Give a routed message its right topics
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewCorrection"}
      responses:
        "200":
          description: The correction is on disk
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Correction"}
        "400": {$ref: "#/components/responses/Error"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Error", description: The host or origin is not allowed}
        "404": {$ref: "#/components/responses/Error", description: No message with this id is kept}
        "409": {$ref: "#/components/responses/Error", description: "Different messages share the id, or learn.corrections is not set"}
        "413": {$ref: "#/components/responses/Error"}
        "422": {$ref: "#/components/responses/Error", description: "A topic has no name, or learn.new_topics does not allow it"}
        "429": {$ref: "#/components/responses/TooManyFailures"}
        "502": {$ref: "#/components/responses/Error", description: "The correction is stored, but the message was not sent on"}
        "503": {$ref: "#/components/responses/Error", description: The corrections file cannot be written}
  /api/corrections/{id}:
    delete:
      operationId: withdraw
      summary: Take a correction back
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The withdrawal is on disk
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Error", description: The host or origin is not allowed}
        "404": {$ref: "#/components/responses/Error", description: "No such message is kept, or it has no correction"}
        "409": {$ref: "#/components/responses/Error", description: Different messages share the id}
        "429": {$ref: "#/components/responses/TooManyFailures"}
  /api/openapi.json:
    get:
      operationId: describe
      summary: This description
      security: []
      responses:
        "200": {description: OpenAPI 3.1}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Error:
      description: The request cannot be met
      content: &error
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
    Unauthorized:
      description: The token is missing or wrong
      content: *error
    TooManyFailures:
      description: This address has sent ten wrong tokens within a minute
      headers:
        Retry-After: {schema: {type: integer}}
      content: *error
  schemas:
    Assignment:
      type: object
      required: [topic, confidence, priority, probability]
      properties:
        topic: {type: string}
        confidence: {type: number}
        priority: {type: number, minimum: 0, maximum: 1}
        probability: {type: number, minimum: 0, maximum: 1}
    Decision:
      type: object
      required: [id, status, topics, priority, band, decided_by, rule, error, words_read, model]
      properties:
        id: {type: string}
        status: {enum: [routed, unrouted, unreadable]}
        topics: {type: array, items: {$ref: "#/components/schemas/Assignment"}}
        priority: {type: number, minimum: 0, maximum: 1}
        band: {enum: [high, normal, low]}
        decided_by: {enum: [accumulator, random_walk, forced_choice, svm, rule, parent, thread, correction, null]}
        rule: {type: [string, "null"]}
        error: {type: [string, "null"], description: Why it is unreadable}
        words_read: {type: integer}
        model: {type: string}
        urgent: {type: boolean, default: false}
        follows: {type: string, description: Only the daemon sets it}
        repeat_of: {type: string, description: Only the daemon sets it}
    NewCorrection:
      type: object
      required: [id, topics]
      additionalProperties: false
      properties:
        id: {type: [string, integer], description: As in the decision or the header router.id}
        topics: {type: array, maxItems: 100, items: {type: string, maxLength: 200}, description: Empty for no topic}
        judged: {type: array, maxItems: 100, items: {type: string, maxLength: 200}, description: "With it, the answer is yes to topics, no to the rest of these, and silent on any other"}
        by: {type: string, description: "Who made it. A proxy's serve.user_header overrules this"}
        resend: {type: boolean, default: false, description: Also send the message to each right destination that lacks it}
    Correction:
      type: object
      required: [id, topics, by, resent]
      properties:
        id: {type: string}
        topics: {type: array, items: {type: string}}
        by: {type: string}
        resent: {type: boolean}
