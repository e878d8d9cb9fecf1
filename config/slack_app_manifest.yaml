# Paste this into Slack's "Create an app from a manifest", with your own host in `request_url`.
display_information:
  name: Cerebrum
  description: Approve, reject and answer the gates of Cerebrum's jobs.
features:
  bot_user:
    display_name: Cerebrum
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
    request_url: https://cerebrum.example.com/slack/actions
  org_deploy_enabled: false
  socket_mode_enabled: false
  token_rotation_enabled: false
