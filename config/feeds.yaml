# From RSS, Atom and JSON feeds to a folder and an Atom feed for each topic.
#
#   router train feeds.opml --model news.model    # the file's folders are the topics
#   router run --config config/feeds.yaml         # add --once to poll each feed once
#
# `feeds` may also be just a list of addresses, or the path of an OPML file.

model: news.model

input:
  feeds:
    addresses:
      - https://example.com/news/rss.xml
      - https://example.com/blog/atom.xml
    # opml_file: feeds.opml  # a feed reader's export; read at start
    interval_seconds: 900
    timeout_seconds: 30      # for one fetch, with its redirects
    max_bytes: 20971520      # after decompression
    per_host: 2              # requests at one time
    collapse: false          # true: a story that several feeds carry is routed once
  start: earliest            # `latest` passes over what a feed holds when it is first listed

output:
  directory: routed
  atom: true                 # routed/<topic>.atom, for any feed reader

# Which items are done. Delete it to route everything again.
state: feeds.state
