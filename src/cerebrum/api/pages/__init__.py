"""The web pages. Their templates, styles and script are in `api/assets`."""
