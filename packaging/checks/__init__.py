"""Uses the built release files as a user would. check_release.py runs these."""
