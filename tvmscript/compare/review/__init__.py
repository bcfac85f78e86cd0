"""Comparing files, folders and revisions. None of their code is run, except compiled scripts on request."""
