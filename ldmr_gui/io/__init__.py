"""Reading and writing images, video, cameras, directory listings and XMP metadata."""
