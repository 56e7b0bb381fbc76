"""The explorer: a server on this machine only, and the page in `static`."""
