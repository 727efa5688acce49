# Machine-sent mail, known by its headers. The first `force` that matches wins.
rules:
  - name: auto-replies
    when: {header: {Auto-Submitted: "auto-replied*"}}
    unless: {header: {Content-Type: "multipart/report*"}}  # a bounce, which you should see
    force: Auto-replies
    priority: low
  - name: auto-replies by X-Autoreply
    when: {header: {X-Autoreply: "*"}}
    force: Auto-replies
    priority: low
  - name: auto-replies by Precedence
    when: {header: {Precedence: auto_reply}}
    force: Auto-replies
    priority: low
  - name: forwarded by an Exchange rule, which marks it as generated
    when: {header: {X-MS-Exchange-Inbox-Rules-Loop: "*"}}
    unless: {sender: &machines ["*noreply*@*", "*no-reply*@*", "*no_reply*@*", "*donotreply*@*",
                                "*do-not-reply*@*", "notification*@*"]}
    forbid: Notifications
  - name: a web form, with the person in Reply-To
    when: {sender: *machines, header: {Reply-To: "*@*"}}
    unless:
      header:
        Reply-To: ["*reply*@*", "*notif*@*", "*@*reply.*", "*support*@*", "*help*@*", "*info@*",
                   "*service*@*", "*team@*", "*hello@*", "*contact@*", "*care@*", "*bounce*@*"]
    forbid: Notifications
  - name: notifications
    when: {header: {Auto-Submitted: ["auto-generated*", "auto-notified*"]}}
    unless: {header: {Content-Type: "multipart/report*"}}
    force: Notifications
  - name: a list that people write to
    when: {header: {List-Post: "*mailto:*"}}
    forbid: Newsletters
  - name: a list that people write to, by Mailing-List
    when: {header: {Mailing-List: "*"}}
    forbid: Newsletters
  - name: newsletters
    when: {header: {List-Unsubscribe: "*"}}
    force: Newsletters
  - name: newsletters by sender
    when: {sender: ["*newsletter*@*", "*@*newsletter*", "news@*", "*@news.*"]}
    force: Newsletters
  - name: notifications by sender
    when: {sender: *machines}
    force: Notifications
  - name: newsletters and notifications can wait
    when: {topic: [Newsletters, Notifications]}
    priority: low
