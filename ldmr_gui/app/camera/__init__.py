"""Camera and video input: the frame stream, the playback controls and the timeline."""
