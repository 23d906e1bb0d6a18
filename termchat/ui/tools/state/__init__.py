"""Which tools are on, and which keys may answer an approval."""
