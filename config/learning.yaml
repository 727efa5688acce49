# A daemon that is taught while it runs. Both programs read this one file.
#
#   router run --config config/learning.yaml
#   router learn --config config/learning.yaml
#   router correct message.eml --topic billing --config config/learning.yaml

model: news.model  # `router learn` replaces it, and keeps earlier ones: `router models list`

kafka:
  bootstrap_servers: ${KAFKA_SERVERS:-127.0.0.1:9092}

input:
  topics: [inbox]

output:
  topic: "routed.{topic}"  # a new topic's output is created when the daemon reloads

learn:
  corrections: corrections.jsonl   # from this file's folder; it holds the messages' text
  feedback_topic: router.feedback  # optional: a message, with the header router.correct=TOPIC
