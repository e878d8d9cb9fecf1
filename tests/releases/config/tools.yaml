mcp_servers:
  wiki: {url: "${DESK_URL}/mcp"}
connections:
  desk:
    url: "${DESK_URL}"
    headers: {Authorization: "Bearer ${DESK_TOKEN}"}
    methods: [GET, POST]
forges:
  git: {kind: gitea, url: "https://git.example.com", token_env: GIT_TOKEN}
secrets: [BILLING_KEY]
