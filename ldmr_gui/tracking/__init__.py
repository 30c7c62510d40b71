"""Recognition in video and camera streams: tracks, voting and frame selection."""
