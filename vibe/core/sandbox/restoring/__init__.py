"""Notices and takes back the changes that a back end cannot prevent."""
