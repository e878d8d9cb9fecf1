"""The routes of the JSON API, one module for each resource. `api/app.py` lists them."""
