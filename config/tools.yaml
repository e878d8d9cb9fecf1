# MCP servers, whose tools a scenario names as <server>.<tool>. See the repository's docs/guides/tool-sources.md.
# ${NAME} is read from the environment, and is the only way to give a secret.
#
# mcp_servers:
#   tickets:
#     command: /opt/tickets/mcp-server
#     args: [--read-only]
#     env: {TICKETS_TOKEN: "${TICKETS_TOKEN}"}
#   wiki:
#     url: https://wiki.example.com/mcp
#     headers: {Authorization: "Bearer ${WIKI_TOKEN}"}
mcp_servers: {}

# HTTP services, for `kind: http`, `notify` and the tool http.<name>. See the repository's docs/guides/connections.md.
#
# connections:
#   crm:
#     url: https://crm.example.com/api
#     headers: {Authorization: "Bearer ${CRM_TOKEN}"}

# Servers that jobs may clone from and open pull requests on. See the repository's docs/guides/pull-requests.md.
#
# forges:
#   github:
#     kind: github  # or gitlab, gitea, forgejo
#     url: https://github.com
#     token_env: GITHUB_TOKEN
