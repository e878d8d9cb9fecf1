"""Gates as Slack messages. The route that receives clicks is `api/routes/slack.py`."""
