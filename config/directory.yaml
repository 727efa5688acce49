# From a watched directory to a folder for each topic. No broker is needed.
#
#   router run --config config/directory.yaml           # keeps watching
#   router run --config config/directory.yaml --once    # routes what is there, then exits
#
# Paths start from this file's folder.

model: news.model

input:
  directory: inbox   # mail, Maildirs, mboxes, JSON Lines, feeds or text; never changed
  start: earliest    # the first time only; `latest` passes over the files already there

output:
  directory: routed  # routed/<topic>/ for the originals, and routed/decisions.jsonl

# Which files are done. Delete it to route everything again.
state: directory.state
