"""The local web app: server-rendered pages over the same jobs as the command line."""
