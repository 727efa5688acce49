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
  - name: notifications
    when: {header: {Auto-Submitted: ["auto-generated*", "auto-notified*"]}}
    unless: {header: {Content-Type: "multipart/report*"}}
    force: Notifications
    priority: low
  - name: a list that people write to
    when: {header: {List-Post: "*mailto:*"}}
    forbid: Newsletters
  - name: a list that people write to, by Mailing-List
    when: {header: {Mailing-List: "*"}}
    forbid: Newsletters
  - name: newsletters
    when: {header: {List-Unsubscribe: "*"}}
    force: Newsletters
    priority: low
  - name: newsletters by sender
    when: {sender: ["*newsletter*@*", "*@*newsletter*", "news@*", "*@news.*"]}
    force: Newsletters
    priority: low
  - name: notifications by sender
    when:
      sender: ["*noreply*@*", "*no-reply*@*", "*no_reply*@*", "*donotreply*@*",
               "*do-not-reply*@*", "notification*@*"]
    force: Notifications
    priority: low
