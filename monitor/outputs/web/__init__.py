"""The booth page and the HTTP interface."""
