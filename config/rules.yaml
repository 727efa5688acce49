# Rules overrule the model. They act from top to bottom, and none undoes an earlier one.
# docs/rules.md has every key. To see what they would change before they go live:
#
#   router check --config config/rules.yaml --against some-mail/
#
# The topics here stand for your model's own.

model: news.model
input: {directory: inbox}
output: {directory: routed}

rules:
  # Every condition must match, by any one of its values.
  - name: invoices from suppliers
    when:
      domain: [supplier.example, payments.example]   # sub-domains too
      words: [invoice, past due, 发票]
    force: billing

  # A rule may bring a topic that the model lacks. Quote a pattern that starts with *.
  - name: newsletters
    when:
      header: {List-Unsubscribe: "*"}
    unless:
      list_id: "*.lists.example.org"
    force: newsletters
    priority: low

  # The message gets the model's next best topic, or is unrouted if none fits.
  - name: no sport from the shop
    when: {sender: "*@shop.example"}
    forbid: sport

  # The message keeps its topics, and is filed under one more.
  - name: copy to legal
    when: {recipient: legal@example.org}
    add: legal

  # An urgent message has priority 1 even if it is unrouted.
  - name: sev 1
    when:
      field: {meta.severity: [P0, P1]}
      words: outage*
    urgent: true

  - name: storm warnings
    when:
      topic: weather
      feed: https://alerts.example/*
      subject: [storm, flood]
    raise_priority: 0.3
