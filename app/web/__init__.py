"""The HTTP service: REST under `api`, and the browser's under `pages`."""
