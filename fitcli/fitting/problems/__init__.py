"""The kinds of problem. Each knows its own direct method; descent and the commands ask none which it is."""
