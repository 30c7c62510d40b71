"""Face detection: from an image to boxes and landmarks."""
