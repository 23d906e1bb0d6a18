"""The exit statuses, besides 0 for success and Click's 2 for wrong usage."""

FAILED, INTERRUPTED = 1, 130
