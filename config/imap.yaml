# Files new mail from an Inbox into its owner's own folders. docs/imap.md has the details,
# and `router init` writes a file like this one for you.
#
#   router train imaps://me@example.org@imap.example.org --model mail.model
#   router run --config config/imap.yaml
#
# Paths start from this file's folder.

model: mail.model

input:
  imap:
    # The user's name, the last @, the server. End it with /Folder to watch another than INBOX.
    address: imaps://me@example.org@imap.example.org
    password: ${ROUTER_IMAP_PASSWORD}
    # password_file: imap.password        # or this
    # token_command: print-token me       # or this, for XOAUTH2: it prints an access token
    # ca_file: my-authority.pem           # for a server with a private certificate
    poll_seconds: 60  # how often IDLE is renewed, or a server without it is asked
  start: latest       # the first time only; `earliest` also files what is in the Inbox now

output:
  imap:
    dry_run: true     # only shows what it would do; false moves the mail
    action: move      # or `label`, which sets keywords and moves nothing
    leave: [flagged]  # what stays in the Inbox; also urgent, unread and recent
    file_moved_in: false  # true also files the mail that you move into the Inbox
  # routes:
  #   billing: Money/Bills                # a topic's folder, where it has another name

# Move filed mail to another folder, and the move is stored here for `router learn`.
learn:
  corrections: corrections.jsonl
  # automatic: true                     # `router run` also learns from it

# Which mail is done, and where it was filed.
state: imap.state
