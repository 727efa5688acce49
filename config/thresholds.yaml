# When to stop reading. `classify`, `evaluate` and `run` all take these keys:
#
#   router evaluate --model news.model --config config/thresholds.yaml DATA
#
# `auto` is the value that training chose and stored in the model.

skim:
  machine: accumulator  # or random_walk
  accept: auto          # evidence for a topic that accepts it
  reject: auto          # evidence against a topic that rejects it
  min_confidence: auto  # (for - against) / (for + against) that a verdict needs
  reject_confidence: auto
  min_words: auto       # never halt sooner
  max_words: auto       # then ask the fallback
  look_ahead: auto      # read this many words of a long body before halting

fallback:
  scorer: svm           # or forced_choice, which reads no further
  threshold: auto
  min_probability: auto # a less probable topic is not given, unless it passes a threshold that you set

topics:                 # only the keys written here differ for a topic
  # grain:
  #   skim: {accept: 8}
  #   fallback: {threshold: -0.2}
  #   priority: {high: 0.6}
