"""The web pages. Their templates, styles and scripts are in `api/assets`."""
