"""HTTP: who may ask, the routes, and the booth page."""
