"""One curve on many groups at once: each group by itself for --by, or with parameters in common for --share."""
