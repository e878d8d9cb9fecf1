# Where each tenant's gates are posted, and who may decide them. See the repository's docs/guides/slack.md.
# Channels and users go by their Slack ids. A tenant that is not here gets no messages.
#
# pages_url: https://cerebrum.example.com
# tenants:
#   default:
#     channel: C0123ABCDEF
#     users:
#       U0123ABCDEF: {name: ana, roles: [support_lead, admin]}
#       U0456GHIJKL: {name: ben}
tenants: {}
