"""The live view of the Identify tab: frame rendering, capture, and their controls."""
